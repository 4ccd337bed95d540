"""Running an operator's NumPy reference as a step, and telling the user when it can be avoided."""

import numpy as np

from .._ir import dtypes
from .._ir.evaluation import evaluate
from .._ir.immutable import immutable
from .._ir.op import Data, DType, Op
from .._native.errors import Error, FallbackWarning, ShapeError, blame, step_name, warn

_warned: set[tuple[str, DType]] = set()


@immutable
class Fallback:
    """The function of a step that runs in NumPy."""

    op: Op
    node: str | None

    def __call__(self, inputs: list[Data], outputs: list[Data]) -> None:
        try:
            results = evaluate(self.op, inputs, dtypes.working(outputs[0].dtype))
            shapes, expected = [np.shape(r) for r in results], [o.shape for o in outputs]
            if shapes != expected:
                raise ShapeError(f"returned shapes {shapes}, but its infer() gave {expected}")
        except Error as error:
            raise blame(error, step_name(self.op.name, self.node)) from error.__cause__
        with np.errstate(all="ignore"):
            for output, result in zip(outputs, results):
                np.copyto(output, result, casting="unsafe")


def warn_of_dtype(op: Op, dtype: DType) -> None:
    if (op.name, dtype) in _warned:
        return
    _warned.add((op.name, dtype))
    warn(
        f"{op.name}: oneDNN does not compute in {dtype}, so this runs in NumPy, which is much "
        "slower. Convert the inputs with .astype('float32').",
        FallbackWarning,
    )


def forget_warnings() -> None:
    _warned.clear()
