"""The public names for arrays."""

from .._array.creation import *  # noqa: F403
from .._array.layout_array import LayoutArray as LayoutArray
from .._array.layout_array import _unpickle_array as _unpickle_array
