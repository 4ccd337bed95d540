"""Whether the running code is a compiled function's, which runs once for many calls."""

from contextvars import ContextVar

is_compiling: ContextVar[bool] = ContextVar("mxdnn.is_compiling", default=False)
