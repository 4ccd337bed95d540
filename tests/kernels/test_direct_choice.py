"""Which layers go to the direct kernels. They only run with VNNI, but any CPU can choose them."""

from types import SimpleNamespace

import numpy as np
import pytest

from mxdnn._ir.quantization import QuantParams
from mxdnn._kernels import direct
from mxdnn._kernels.operands import ConvolutionProblem, Operands
from mxdnn._kernels.registry import ranked, select
from mxdnn._native.layout import packed
from mxdnn._ops.window import Axis
from mxdnn._plan.builder import Builder

UINT8 = np.dtype(np.uint8)


@pytest.mark.parametrize(
    ("channels", "groups", "axis", "is_transposed", "expected"),
    [
        (64, 1, Axis(1), False, "direct.dense"),
        (64, 1, Axis(3, 2), False, "direct.dense"),
        (3, 1, Axis(7, 2), False, "direct.dense"),
        (64, 64, Axis(3, 2), False, "direct.depthwise"),
        (64, 1, Axis(5), False, "onednn.convolution.convolution"),
        (64, 2, Axis(1), False, "onednn.convolution.convolution"),
        (64, 64, Axis(3, 3), False, "onednn.convolution.convolution"),
        (64, 64, Axis(3, 1, 2), False, "onednn.convolution.convolution"),
        (64, 1, Axis(1), True, "onednn.convolution.deconvolution"),
    ],
)
def test_int8(channels, groups, axis, is_transposed, expected, monkeypatch):
    monkeypatch.setattr(direct, "supports", lambda dtype: True)
    monkeypatch.setattr(direct, "CPU", SimpleNamespace(has_matrix_unit=False))
    plan, side = Builder(select), axis.positions(28)
    x = plan.input(packed((1, channels, 28, 28), UINT8))
    filters = packed((64, channels // groups, axis.kernel, axis.kernel), np.int8)
    qparams = QuantParams(UINT8, (0.1,), (0,))
    operands = Operands(x, plan.input(filters, is_constant=True), None, None, (), qparams)
    problem = ConvolutionProblem(operands, groups, (axis, axis), (1, 64, side, side), is_transposed)
    assert ranked(problem)[0].name == expected
