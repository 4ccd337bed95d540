"""The public names that need no more than the extension."""

from .._native.errors import CheckError as CheckError
from .._native.errors import Error as Error
from .._native.errors import FallbackWarning as FallbackWarning
from .._native.errors import ModelError as ModelError
from .._native.errors import ParameterError as ParameterError
from .._native.errors import ShapeError as ShapeError
from .._native.errors import UnsupportedError as UnsupportedError
from .._native.tags import Layout as Layout
