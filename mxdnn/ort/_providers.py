"""Execution providers, of which there is one."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

__all__ = ["get_all_providers", "get_available_providers", "get_device"]

CPU = "CPUExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]] | None
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]] | None


def get_available_providers() -> list[str]:
    """The CPU's provider alone."""
    return [CPU]


def get_all_providers() -> list[str]:
    """The CPU's provider alone."""
    return [CPU]


def get_device() -> str:
    """Always "CPU"."""
    return "CPU"


def check_providers(providers: Providers, options: ProviderOptions) -> None:
    """As in ONNX Runtime, asking for one that is absent warns, and the CPU runs the model."""
    if providers is None:
        return
    if not isinstance(providers, Sequence):
        raise ValueError(f"providers={providers!r:.60}, expected a list")
    if options is not None and len(options) != len(providers):
        raise ValueError("providers and provider_options must have the same length")
    for provider in [providers] if isinstance(providers, str) else providers:
        match provider:
            case str(name) | (str(name), Mapping()):
                if name != CPU:
                    message = f"Specified provider {name!r} is not available, so {CPU} is used"
                    warnings.warn(message, stacklevel=3)
            case _:
                raise ValueError(f"providers has {provider!r:.60}, expected a name or (name, dict)")
