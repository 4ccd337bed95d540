"""mxdnn's side of the eager calls, for processes with or without PyTorch."""

import importlib
import math
import runpy
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING
from unittest.mock import Mock

import numpy as np

import mxdnn
from samples import sample_input

if TYPE_CHECKING:
    from cases import Case, Shape

EXAMPLE = Path(__file__).parents[2] / "docs/examples/resnet.py"


@cache
def tables() -> dict[str, list["Case"]]:
    """The cases, with a stand-in for PyTorch, whose side of them then cannot be called."""
    stand_ins = dict.fromkeys({"torch", "torch.nn"} - sys.modules.keys(), Mock())
    sys.modules.update(stand_ins)
    cases = importlib.import_module("cases")
    for name in (*stand_ins, "cases"):
        del sys.modules[name]
    return {"Core calls": cases.CORE, "Tiny calls": cases.TINY, "Other operators": cases.OPERATORS}


def as_if_convolved(data: np.ndarray) -> mxdnn.LayoutArray:
    """`data` as it would lie inside a network. Colour images come from outside one."""
    if data.ndim < 4 or data.shape[1] == 3:
        return mxdnn.array(data)
    identity = np.ones((data.shape[1], data.shape[1], *[1] * (data.ndim - 2)), np.float32)
    result = mxdnn.convolution(data, identity)
    result.copy_from(data)
    return result


def arrays_of(case: "Case") -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The data and the weights."""
    rng = np.random.default_rng(0)

    def sample(shape: "Shape") -> np.ndarray:
        values = rng.standard_normal(shape, np.float32)
        return abs(values) + 0.5 if case.positive else values

    data = [sample(shape) for shape in case.data]
    return data, [sample(shape) / math.sqrt(math.prod(shape[1:])) for shape in case.weights]


def call_of(case: "Case", plain: bool) -> Callable:
    data, weights = arrays_of(case)
    ours = data if plain else map(as_if_convolved, data)
    return partial(case.ours, *ours, *map(mxdnn.array, weights))


def resnet(weights: Mapping[str, np.ndarray]) -> Callable:
    return partial(runpy.run_path(EXAMPLE)["ResNet"](weights), sample_input("resnet18", 1))


def load_case(title: str, number: int, plain: bool, threads: int, compiled=False) -> Callable:
    mxdnn.set_num_threads(threads)
    case = tables()[title][number]
    call, count = call_of(case, plain), len(case.data)
    if not compiled:
        return call
    return partial(mxdnn.compile(lambda x: call.func(x, *call.args[count:])), *call.args[:count])


def load_resnet(state: Path, threads: int) -> Callable:
    mxdnn.set_num_threads(threads)
    return resnet(dict(np.load(state)))
