"""`immutable` classes behave as frozen dataclasses do, which serve as the reference."""

import copy
import pickle
from dataclasses import FrozenInstanceError, dataclass, field, fields, replace

import pytest

from mxdnn._ir.immutable import immutable, immutable_by_identity
from mxdnn._ir.op import OPERATORS
from mxdnn._native.keys import exact
from mxdnn._ops import modules
from mxdnn._ops.window import Window


def define(decorate):
    @decorate
    class Base:
        a: int
        b: float = 2.0

    @decorate
    class Derived(Base):
        c: tuple = field(default_factory=tuple)
        note: str = field(default="", repr=False, compare=False)

    return Base, Derived


Base, Derived = define(immutable)
_, Reference = define(dataclass(frozen=True))


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [((1,), {}), ((1, 3.0, (4,), "n"), {}), ((), {"c": (5,), "a": 1}), ((1,), {"note": "n"})],
)
def test_instances_are_those_of_a_frozen_dataclass(args, kwargs):
    ours, theirs = Derived(*args, **kwargs), Reference(*args, **kwargs)
    assert list(vars(ours).items()) == list(vars(theirs).items())
    assert repr(ours) == repr(theirs)
    assert vars(replace(ours, b=7)) == vars(replace(theirs, b=7))
    assert [each.name for each in fields(ours)] == [each.name for each in fields(theirs)]
    assert Derived.__match_args__ == Reference.__match_args__


@pytest.mark.parametrize("kind", [Derived, Reference])
@pytest.mark.parametrize(
    ("args", "kwargs"), [((), {}), ((1, 2, 3, 4, 5), {}), ((1,), {"a": 1}), ((1,), {"d": 1})]
)
def test_wrong_arguments_are_refused(kind, args, kwargs):
    with pytest.raises(TypeError):
        kind(*args, **kwargs)


def test_equality_takes_the_class_and_the_compared_fields():
    assert len({Derived(1), Derived(1, 2.0), Derived(1, note="n")}) == 1
    assert len({Derived(1), Derived(2), Derived(1, c=(1,)), Base(1)}) == 4
    assert Base(1) != Derived(1) != (1, 2.0, ())


def test_fields_cannot_change():
    with pytest.raises(FrozenInstanceError):
        Base(1).a = 2
    with pytest.raises(FrozenInstanceError):
        del Base(1).a


def test_copies_and_pickles_are_equal():
    window = Window(3, pad="same")
    assert window == copy.deepcopy(window) == pickle.loads(pickle.dumps(window))


def test_by_identity():
    kind, _ = define(immutable_by_identity)
    one, other = kind(1), kind(1)
    assert one != other
    assert exact(one) != exact(other)
    assert exact(Base(1)) == exact(Base(a=1)) != exact(Base(1.0))


def test_every_operator_is_decorated():
    modules()
    concrete = [kind for kind in OPERATORS.values() if not kind.__subclasses__()]
    assert [kind for kind in concrete if "__dataclass_fields__" not in vars(kind)] == []
