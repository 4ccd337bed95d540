"""Frozen dataclasses that are quick to define.

`dataclass(frozen=True)` writes six methods as source code and compiles them, which for all the
operators takes longer than loading a model. Here `dataclass` only collects the fields.
"""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields
from operator import attrgetter
from typing import Any, NoReturn, TypeVar, dataclass_transform

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def immutable(cls: _Class) -> _Class:
    """Like `dataclass(frozen=True)`. A subclass that adds fields takes this decorator too."""
    compared = [each.name for each in _collect_fields(cls) if each.compare]
    key = attrgetter("__class__", *compared)

    def equals(self: object, other: object) -> Any:
        return key(self) == key(other) if other.__class__ is self.__class__ else NotImplemented

    _add(cls, __eq__=equals, __hash__=lambda self: hash(key(self)))
    return cls


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def immutable_by_identity(cls: _Class) -> _Class:
    """Like `immutable`, but an instance equals only itself."""
    _collect_fields(cls)
    _add(cls, __eq__=object.__eq__, __hash__=object.__hash__)
    return cls


def _collect_fields(cls: type[Any]) -> Sequence[Field[Any]]:
    """Adds every method that does not compare."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` works one out, slowly
    entries = fields(dataclass(init=False, repr=False, eq=False)(cls))

    def show(self: object) -> str:
        shown = (f"{each.name}={getattr(self, each.name)!r}" for each in entries if each.repr)
        return f"{type(self).__qualname__}({', '.join(shown)})"

    initialize = _initializer(cls.__qualname__, entries)
    _add(cls, __init__=initialize, __repr__=show, __setattr__=_refuse, __delattr__=_refuse)
    return entries


def _add(cls: type, **methods: object) -> None:
    for name, method in methods.items():
        if name not in vars(cls):
            setattr(cls, name, method)


def _initializer(owner: str, entries: Sequence[Field[Any]]) -> Callable[..., None]:
    defaults = {each.name: each.default for each in entries}
    names = tuple(defaults)
    factories: dict[str, Any] = {x.name: x.default_factory for x in entries if x.default is MISSING}

    def initialize(self: object, /, *args: object, **kwargs: object) -> None:
        values = self.__dict__
        if len(args) == len(names) and not kwargs:
            values.update(zip(names, args))
            return
        values.update(defaults)  # first, so that the fields are in order however they are given
        values.update(zip(names, args))
        if len(args) > len(names) or (kwargs and kwargs.keys() - names[len(args) :]):
            raise TypeError(f"{owner} takes {names}, not {len(args)} values and {tuple(kwargs)}")
        values.update(kwargs)
        for name, factory in factories.items():
            if values[name] is MISSING:
                if factory is MISSING:
                    raise TypeError(f"{owner} needs a value for {name!r}")
                values[name] = factory()

    return initialize


def _refuse(self: object, name: str, value: object = None) -> NoReturn:
    raise FrozenInstanceError(f"cannot change the field {name!r}")
