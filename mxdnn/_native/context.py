"""State that follows the calling context: the options in force, and who is profiling."""

import os
from contextvars import ContextVar
from typing import NamedTuple

from .errors import ParameterError

BACKENDS = ("auto", "onednn", "numpy")
_SWITCHES = {"1": True, "true": True, "on": True, "yes": True}
_SWITCHES |= {"0": False, "false": False, "off": False, "no": False}


class Settings(NamedTuple):
    backend: str
    check: bool
    winograd: bool
    own_kernels: bool
    int16: bool = False
    """No option, but set while a model of that precision runs."""


class ProfileStep(NamedTuple):
    """One step that ran."""

    op: str
    """The operator, or "reorder" for a change of layout."""
    impl: str
    """The kernel's name, or "numpy"."""
    reason: str | None
    """Why the step fell back to NumPy."""
    seconds: float
    node: str | None = None
    """The name of the graph's node."""


def _switch(name: str, default: bool) -> bool:
    text = os.environ.get(name, "").strip().lower()
    if text and text not in _SWITCHES:
        raise ParameterError(f"{name}={os.environ[name]!r}, expected 0 or 1")
    return _SWITCHES.get(text, default)


def _from_environment() -> Settings:
    backend = os.environ.get("MXDNN_BACKEND", "").strip().lower() or "auto"
    if backend not in BACKENDS:
        raise ParameterError(f"MXDNN_BACKEND={backend!r}, expected one of {', '.join(BACKENDS)}")
    return Settings(
        backend,
        check=_switch("MXDNN_CHECK", False),
        winograd=_switch("MXDNN_WINOGRAD", True),
        own_kernels=_switch("MXDNN_OWN_KERNELS", True),
    )


_DEFAULTS = _from_environment()
settings: ContextVar[Settings] = ContextVar("mxdnn.settings", default=_DEFAULTS)
recorders: ContextVar[tuple[list[ProfileStep], ...]] = ContextVar("mxdnn.recorders", default=())
