"""Imports point down the list of layers, and never up."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "mxdnn"
LAYERS = [
    ["__main__"],
    ["_cli"],
    ["__init__"],
    ["_api"],
    ["_loading", "_model", "_control"],
    ["_formats"],
    ["_tracing"],
    ["_autodiff"],
    ["_quantize"],
    ["_runtime"],
    ["_passes"],
    ["_array"],
    ["_kernels", "_ops"],
    ["_plan"],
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


def upward_imports(path, tree):
    own = DEPTHS[path.parts[0].removesuffix(".py")]
    for name in imported(tree, ".".join(["mxdnn", *path.parent.parts])):
        package, layer, *_ = *name.split("."), "__init__"
        if package == "mxdnn" and DEPTHS.get(layer, DEPTHS["__init__"]) < own:
            yield f"{path} imports {name}"


def test_imports_point_down():
    trees = {path.relative_to(PACKAGE): parse(path) for path in SOURCES}
    assert [fault for item in trees.items() for fault in upward_imports(*item)] == []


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
