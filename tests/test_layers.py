"""Imports point down the list of layers, and never up or in a circle."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "mxdnn"
LAYERS = [
    ["__main__"],
    ["_cli", "ort"],
    ["__init__"],
    ["_api"],
    ["_loading", "_model", "_control", "optim"],
    ["_formats"],
    ["_tracing"],
    ["_autodiff"],
    ["_quantize"],
    ["_runtime"],
    ["_passes"],
    ["_array"],
    ["_kernels"],
    ["_plan"],
    ["_ops"],
    ["_ir"],
    ["_native"],
    ["_version"],
]
DEPTHS = {name: depth for depth, names in enumerate(LAYERS) for name in names}
SOURCES = sorted(path for kind in ("py", "pyx", "pxd") for path in PACKAGE.rglob(f"*.{kind}"))


def parse(path):
    """Of a Cython file, only the imports, with `cimport` read as `import`."""
    text = path.read_text()
    if path.suffix != ".py":
        lines = re.findall(r"^ *((?:from \S+ )?c?import (?:\([^)]*\)|.+))", text, re.MULTILINE)
        text = "\n".join(lines).replace("cimport", "import")
    return ast.parse(text)


def imported(node, package):
    """The full names that are imported at run time, within functions too."""
    match node:
        case ast.If(test=ast.Name("TYPE_CHECKING")):
            pass
        case ast.Import():
            yield from (alias.name for alias in node.names)
        case ast.ImportFrom():
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from imported(child, package)


def dependencies(path, tree):
    """For each import from another package of mxdnn: this package, the other, and the name."""
    own = path.parts[0].removesuffix(".py")
    for name in imported(tree, ".".join(["mxdnn", *path.parent.parts])):
        package, layer, *_ = *name.split("."), "__init__"
        if package == "mxdnn" and layer != own:
            yield own, layer if layer in DEPTHS else "__init__", name


def upward_imports(path, tree):
    for own, other, name in dependencies(path, tree):
        if DEPTHS[other] < DEPTHS[own]:
            yield f"{path} imports {name}"


def import_order(trees):
    """Raises CycleError if there is none, which the depths alone allow within a layer."""
    graph = TopologicalSorter()
    for path, tree in trees.items():
        for own, other, _ in dependencies(path, tree):
            graph.add(own, other)
    return list(graph.static_order())


@pytest.fixture(scope="module")
def trees():
    return {path.relative_to(PACKAGE): parse(path) for path in SOURCES}


def test_imports_point_down(trees):
    assert [fault for item in trees.items() for fault in upward_imports(*item)] == []


def test_packages_import_each_other_in_no_cycle(trees):
    order = import_order(trees)
    assert order.index("_ops") < order.index("_kernels") > order.index("_plan")


def test_a_cycle_within_a_layer_is_noticed():
    sources = {"_model.py": "from ._loading import load", "_loading.py": "from . import _model"}
    with pytest.raises(CycleError):
        import_order({Path(name): ast.parse(text) for name, text in sources.items()})


def test_operators_know_nothing_of_plans_and_kernels_even_as_types():
    sources = [path for path in SOURCES if path.parent.name in ("_ops", "_ir")]
    assert sources
    assert [p.name for p in sources if re.search(r"\._(plan|kernels)\b", p.read_text())] == []


@pytest.mark.parametrize(
    "source",
    [
        "import mxdnn",
        "from .. import relu",
        "from .. import _runtime",
        "def f(): import mxdnn._cli",
    ],
)
def test_an_upward_import_is_noticed(source):
    assert list(upward_imports(Path("_ops/new.py"), ast.parse(source)))


def test_the_c_layer_knows_nothing_of_python():
    sources = list(PACKAGE.parent.glob("csrc/**/*.[ch]"))
    assert sources
    assert [path.name for path in sources if "Python.h" in path.read_text()] == []


def test_the_c_core_knows_nothing_of_kernels():
    sources = list(PACKAGE.parent.glob("csrc/core/*.[ch]"))
    assert sources
    assert [path.name for path in sources if "kernels/" in path.read_text()] == []
