"""The public interface is kept for good. tests/data/api.txt lists it, and lines are only added.

`python tests/test_api.py` prints the list as the code has it.
"""

import argparse
import inspect
import pkgutil
from pathlib import Path

import numpy as np

import mxdnn
from mxdnn import _ops
from mxdnn._cli import parser

PINNED = Path(__file__).parent / "data/api.txt"
UNREMARKABLE = {
    *("__class__", "__class_getitem__", "__init__", "__init_subclass__", "__new__"),
    *("__delattr__", "__post_init__", "__repr__", "__setattr__"),
    *("__reduce_cython__", "__setstate_cython__", "__getnewargs__", "__subclasshook__"),
    *("__annotate_func__", "__replace__"),  # which newer Pythons add
}


def signature(function):
    """Without annotations, which may be refined."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return "(...)"
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def members(kind):
    """What a class adds to Python's own."""
    for base in kind.__mro__:
        if base.__module__ != "builtins":
            for name, member in vars(base).items():
                is_special = name.startswith("__") and callable(member)
                if not name.startswith("_") or (is_special and name not in UNREMARKABLE):
                    yield name


def describe_object(title, value):
    yield from describe_members(title, type(value))
    yield from (f"{title}.{name}" for name in getattr(value, "__dict__", ()) if name[0] != "_")


def describe_members(title, kind):
    for name in members(kind):
        member = getattr(kind, name)
        takes_arguments = callable(member) and (name == "__call__" or name[0] != "_")
        yield f"{title}.{name}{signature(member) if takes_arguments else ''}"


def samples():
    """What users get hold of. The attributes are public, even where the class is not."""
    x, layer = np.ones((1, 16, 4, 4), np.float32), np.ones((16, 16, 1, 1), np.float32)
    model = mxdnn.compile(lambda x: mxdnn.convolution(x, layer))
    with mxdnn.profile() as profile:
        y = model(x)
    return {
        "Executor": mxdnn.relu(mxdnn.variable("x")).bind({"x": x}),
        "Layout": y.layout,
        "LayoutArray": y,
        "Model": model,
        "Model.report[0]": mxdnn.quantize(model, [x]).report[0],
        "Symbol": model.symbol,
        "optim.AdamW": mxdnn.optim.AdamW([y]),
        "optim.SGD": mxdnn.optim.SGD([y], 0.1),
        "profile()": profile,
        "profile().steps[0]": profile.steps[0],
    }


def describe_command(title, command):
    for action in command._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subcommand in action.choices.items():
                yield from describe_command(f"{title} {name}", subcommand)
            continue
        values = {None: " VALUE", 0: "", "?": " [VALUE]", "+": " VALUE...", "*": " [VALUE...]"}
        value = values[action.nargs].replace("VALUE", "|".join(action.choices or ["VALUE"]))
        yield from (f"{title} {flag}{value}" for flag in action.option_strings)
        if not action.option_strings:
            yield title + value.replace("VALUE", action.dest.upper())


def interface():
    lines = [*describe_command("$ mxdnn", parser.build())]
    for name in mxdnn.__all__:
        value = getattr(mxdnn, name)
        if inspect.isclass(value):
            bases = [base.__name__ for base in value.__bases__ if issubclass(base, Exception)]
            lines += [f"{name}: class" + "".join(f", {base}" for base in bases)]
            lines += describe_members(name, value)
        else:
            lines.append(name + signature(value) if callable(value) else name)
    lines += [f"optim.{n}{signature(getattr(mxdnn.optim, n))}" for n in mxdnn.optim.__all__]
    for title, value in samples().items():
        lines += describe_object(title, value)
    return sorted(set(lines))


def test_the_interface_is_the_pinned_one():
    assert set(interface()) == set(PINNED.read_text().splitlines())


def test_everything_else_is_private():
    modules = [module.name for module in pkgutil.iter_modules(mxdnn.__path__)]
    visible = {name for name in (*dir(mxdnn), *modules) if not name.startswith("_")}
    assert visible == set(mxdnn.__all__) - {"__version__"} | {"ort"}


def test_what_an_operators_module_lists_is_public():
    listed = {name for module in _ops.modules() for name in getattr(module, "__all__", ())}
    assert "convolution" in listed
    assert listed <= set(mxdnn.__all__)


def test_names_load_in_groups_on_first_use(run_python):
    script = """
import sys, mxdnn
def loaded():
    return [f"mxdnn.{name}" in sys.modules for name in ("_ops", "_model")]
mxdnn.Error, hasattr(mxdnn, "__wrapped__")
assert loaded() == [False, False]
mxdnn.relu
assert loaded() == [True, False]
from mxdnn import *
assert compile is mxdnn.compile and __version__ and not hasattr(mxdnn, "missing")
"""
    done = run_python("-c", script)
    assert done.returncode == 0, done.stderr


def test_every_public_name_has_a_docstring():
    public = {name: getattr(mxdnn, name) for name in mxdnn.__all__ if name != "__version__"}
    for title, kind in list(public.items()):
        if inspect.isclass(kind):
            public |= {f"{title}.{n}": getattr(kind, n) for n in members(kind) if n[0] != "_"}
    assert [name for name, value in public.items() if not value.__doc__] == []


def test_the_package_declares_its_types():
    package = Path(mxdnn.__file__).parent
    assert (package / "py.typed").exists()
    assert [p.name for p in package.rglob("*.pyx") if not p.with_suffix(".pyi").exists()] == []


if __name__ == "__main__":
    print(*interface(), sep="\n")
