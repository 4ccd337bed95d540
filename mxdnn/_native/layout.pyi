from collections.abc import Sequence
from typing import Any, final

import numpy as np
from numpy.typing import DTypeLike

from .tags import Blocks, Order

BFLOAT16: np.dtype[Any]
MAX_AXES: int
MAX_ONEDNN_AXES: int

@final
class Desc:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    ndim: int
    size: int
    nbytes: int
    order: Order
    blocks: Blocks
    tag: str
    is_default: bool
    is_dense: bool
    is_blocked: bool
    is_opaque: bool
    is_native: bool
    has_padding: bool
    def like(self, shape: Sequence[int] | None = None, dtype: DTypeLike | None = None) -> Desc: ...

def packed(
    shape: Sequence[int], dtype: DTypeLike, order: Order | None = None, blocks: Blocks = ()
) -> Desc: ...
def channels_last(shape: Sequence[int], dtype: DTypeLike) -> Desc: ...
def from_tag(shape: Sequence[int], dtype: DTypeLike, tag: str) -> Desc: ...
def unspecified(shape: Sequence[int], dtype: DTypeLike) -> Desc: ...
def forget_descs() -> None: ...
