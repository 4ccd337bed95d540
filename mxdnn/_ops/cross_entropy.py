"""The loss for classification."""

from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.composite import Composite
from .._ir.dispatch import apply, call
from .._ir.immutable import immutable
from .._ir.op import Spec, Tensor
from .._ir.symbol import Symbol
from .._native.array import as_array
from .._native.errors import BoundsError, ParameterError
from .arguments import fraction, require_axes, require_shape
from .gather import GatherElements
from .masks import INT64
from .softmax import log_softmax

__all__ = ["cross_entropy"]

_OUT_OF_RANGE = -(2**63)


@immutable
class CrossEntropy(Composite):
    name = "cross_entropy"
    promotes = False
    is_approximate = True

    label_smoothing: float = 0.0

    def infer(self, logits: Spec, labels: Spec) -> Spec:
        require_axes("logits", logits, 2, "(batch, classes, ...)")
        if labels.dtype.kind not in "iu":
            raise ParameterError(f"labels has dtype {labels.dtype}, expected integers")
        reason = f"as logits has shape {logits.shape} with the classes on axis 1"
        require_shape("labels", labels, (logits.shape[0], *logits.shape[2:]), reason)
        return Spec((), dtypes.inexact(dtypes.real(logits)))

    def terms(self, logits: Spec, labels: Spec) -> int:
        return logits.size

    def decompose(self, logits: Tensor, labels: Tensor) -> Tensor:
        logs, labels = log_softmax(logits, 1), labels.astype(INT64)
        # A gather would count a negative label from the end, so that is sent out of range.
        labels = np.where(labels < 0, _OUT_OF_RANGE, labels)
        loss = -apply(GatherElements(1), logs, labels[:, None]).mean()
        if smoothing := self.label_smoothing:
            return (1 - smoothing) * loss - smoothing * logs.mean()
        return loss


def _parse(label_smoothing: object) -> CrossEntropy:
    return CrossEntropy(fraction("label_smoothing", label_smoothing))


def cross_entropy(
    logits: Any, labels: Any, *, label_smoothing: float = 0.0, out: Any = None, req: str = "write"
) -> Tensor:
    """The mean of `-log_softmax(logits, 1)` at the classes that the integer `labels` give.

    `label_smoothing` is the share of each target that is spread evenly over all classes.
    """
    if not isinstance(labels, Symbol) and (least := np.min(as_array(labels), initial=0)) < 0:
        raise BoundsError(f"cross_entropy: labels holds {least}, expected classes counted from 0")
    return call("cross_entropy", _parse, (logits, labels), (label_smoothing,), out, req)
