"""Imports that wait until a program needs them, which may be on any thread and during any call."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module

from .collector import collector_paused
from .locks import fork_safe_lock

# A child that was forked in the middle of an import would wait for ever on that module's lock.
_lock = fork_safe_lock()


@contextmanager
def importing() -> Iterator[None]:
    """For the import statements within a function."""
    with _lock, collector_paused():
        from .buffer import require_headroom

        require_headroom()  # short of memory, an extension module would raise ImportError
        yield


class Index:
    """Says which modules of a package register something under a name, so the rest can wait."""

    def __init__(self, package: str, contents: Mapping[str, str]) -> None:
        """`contents` has each module's names, with spaces between them."""
        self._package = import_module(package)
        self.modules: dict[str, list[str]] = {}
        for module, names in contents.items():
            for name in names.split():
                self.modules.setdefault(name, []).append(f"{package}.{module}")

    def load(self, name: str) -> None:
        """Once it returns, everything under that name is registered."""
        if name in self.modules:
            with importing():
                for module in self.modules[name]:
                    import_module(module)

    def load_all(self) -> None:
        """Imports every module of the package, with a row or not."""
        with importing():
            import pkgutil

            for module in pkgutil.walk_packages(
                self._package.__path__, f"{self._package.__name__}."
            ):
                import_module(module.name)
