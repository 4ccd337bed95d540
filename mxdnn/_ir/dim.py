"""Sizes as expressions in named sizes.

A size is an `int`, or a `Dim` where it is not known yet. Arithmetic takes either, so one `infer`
serves both. A Dim is a polynomial in atoms, kept in a canonical form, and `==` compares those
forms: it means "equal at every size". `<` and its kin give a Dim that is 0 or 1. Asking for a Dim's
value, with `int`, `range` or `if`, records a guard; see `guards`.
"""

import functools
import itertools
import math
import operator
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from .._native.errors import ShapeError, UnsupportedError
from .._native.locks import fork_safe_lock
from .immutable import immutable

# A Dim stands wherever an int does, and the kernels, which share that code, only ever see ints.
if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object

Sizes: TypeAlias = Mapping[str, int]
"""The value of each named size."""
Bounds: TypeAlias = tuple[int, int]

LARGEST_SIZE = 2**62
_MOST_TERMS, _HIGHEST_DEGREE = 256, 64
_INTEGERS = int, np.integer
_NO_NAMES = frozenset[str]()
_serials = itertools.count()
_remembered = functools.lru_cache(4096)  # a network does the same sums for layer after layer


class UnknownSize(UnsupportedError):
    """A choice needs the value of a size that is not known yet."""


class Atom:
    """A named size, or a function of sizes that is no polynomial. Equal atoms are one object."""

    __slots__ = ("__weakref__", "_text", "bounds", "function", "names", "operands", "serial")

    def __init__(
        self, function: Callable[..., int] | str, operands: tuple[int, ...], bounds: Bounds
    ) -> None:
        self.function, self.operands, self.bounds = function, operands, bounds
        self.serial, self._text = next(_serials), ""
        self.names = frozenset([function]) if isinstance(function, str) else names_in(operands)

    def __lt__(self, other: "Atom") -> bool:
        return self.serial < other.serial

    def __repr__(self) -> str:
        if isinstance(self.function, str):
            return self.function
        if not self._text:  # cut short, as atoms that share operands double it at each level
            name = getattr(self.function, "__name__", self.function)
            operands = textwrap.shorten(", ".join(map(str, self.operands)), 200, placeholder=" ...")
            self._text = f"{name}({operands})"
        return self._text


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = dict[Monomial, int]

_atoms: WeakValueDictionary[object, Atom] = WeakValueDictionary()
_interning = fork_safe_lock()


def _refuse(size: "Dim") -> int:
    raise UnknownSize(f"it needs the sizes {sorted(size.names)}, which are not known yet")


oracle: ContextVar[Callable[["Dim"], int]] = ContextVar("mxdnn.oracle", default=_refuse)
"""Who answers when a Dim is asked for its value."""


def _binary(function: Callable[[int, int], int], *, swaps: bool = False) -> Any:
    def method(self: "Dim", other: object) -> Any:
        if isinstance(other, Dim):
            size: int = other
        elif isinstance(other, _INTEGERS):
            size = int(other)
        else:
            return NotImplemented
        return function(size, self) if swaps else function(self, size)

    return method


def terms_of(size: int) -> Terms:
    """Each product of atoms with its coefficient. The empty product is the constant's."""
    return size.terms if isinstance(size, Dim) else {(): size} if size else {}


def _from_terms(terms: Terms) -> int:
    terms = {monomial: factor for monomial, factor in terms.items() if factor}
    if len(terms) > _MOST_TERMS or max(map(len, terms), default=0) > _HIGHEST_DEGREE:
        raise UnknownSize("a size is too intricate to keep as an expression")
    return Dim(terms) if any(terms) else terms.get((), 0)


@_remembered
def _add(a: int, b: int, sign: int = 1) -> int:
    terms = dict(terms_of(a))
    for monomial, factor in terms_of(b).items():
        terms[monomial] = terms.get(monomial, 0) + sign * factor
    return _from_terms(terms)


def _subtract(a: int, b: int) -> int:
    return _add(a, b, -1)


@_remembered
def _multiply(a: int, b: int) -> int:
    if not isinstance(b, Dim):
        return a if b == 1 else _from_terms({m: k * b for m, k in terms_of(a).items()})
    terms: Terms = {}
    for (m, j), (n, k) in itertools.product(terms_of(a).items(), terms_of(b).items()):
        monomial = tuple(sorted(m + n))
        terms[monomial] = terms.get(monomial, 0) + j * k
    return _from_terms(terms)


@_remembered
def _floordiv(a: int, b: int) -> int:
    if isinstance(b, Dim):
        if (quotient := _exact_quotient(a, b)) is not None:
            return quotient
        most, is_signed = max(map(abs, bounds(a))), min(*bounds(a), *b.bounds) < 0
        return opaque(operator.floordiv, a, b, within=(-most * is_signed, most))
    if b < 0:
        return -a // -b
    terms = terms_of(a)
    whole = _from_terms({m: k // b for m, k in terms.items() if k % b == 0 or not m})
    if not isinstance(rest := a - whole * b, Dim):
        return whole
    constant = rest.terms.get((), 0)
    inner = atom_of(rest - constant)
    if inner and inner.function is operator.floordiv and is_static(inner.operands[1:]):
        dividend, divisor = inner.operands
        return whole + (dividend + constant * divisor) // (divisor * b)
    common = math.gcd(b, *(factor for monomial, factor in rest.terms.items() if monomial))
    rest, b = _from_terms({m: k // common for m, k in rest.terms.items()}), b // common
    low, high = bounds(rest)
    return whole + opaque(operator.floordiv, rest, b, within=(low // b, high // b))


def _exact_quotient(a: int, b: "Dim") -> int | None:
    """Long division of polynomials, or None if it leaves a remainder."""

    def leading(size: int) -> tuple[Monomial, int]:
        return max(terms_of(size).items(), key=lambda term: (len(term[0]), term[0][::-1]))

    quotient, (divisor, scale) = 0, leading(b)
    while a != 0:
        monomial, factor = leading(a)
        if factor % scale or any(monomial.count(atom) < divisor.count(atom) for atom in divisor):
            return None
        rest = list(monomial)
        for atom in divisor:
            rest.remove(atom)
        term = _from_terms({tuple(rest): factor // scale})
        quotient, a = quotient + term, a - term * b
    return quotient


def _mod(a: int, b: int) -> int:
    return a - a // b * b


@_remembered
def _less(a: int, b: int) -> int:
    low, high = _bounds_of_difference(b, a)
    return 1 if low > 0 else 0 if high <= 0 else minimum(maximum(b - a, 0), 1)


def _less_or_equal(a: int, b: int) -> int:
    return _less(a, b + 1)


class Dim(_Integer):
    """A size that is not known yet. Make one with `dim`; arithmetic gives an int where it can."""

    __slots__ = ("_hash", "bounds", "names", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms, self._hash = terms, hash(frozenset(terms.items()))
        names, lowest, highest = _NO_NAMES, 0, 0
        for monomial, factor in terms.items():
            low = high = factor
            for atom in monomial:
                names |= atom.names
                least, most = atom.bounds
                corners = low * least, low * most, high * least, high * most
                low, high = min(corners), max(corners)
            lowest, highest = lowest + low, highest + high
        self.names: frozenset[str] = names
        self.bounds: Bounds = lowest, highest

    __add__ = __radd__ = _binary(_add)
    __mul__ = __rmul__ = _binary(_multiply)
    __sub__ = _binary(_subtract)
    __rsub__ = _binary(_subtract, swaps=True)
    __floordiv__ = _binary(_floordiv)
    __rfloordiv__ = _binary(_floordiv, swaps=True)
    __mod__ = _binary(_mod)
    __rmod__ = _binary(_mod, swaps=True)
    __lt__ = _binary(_less)
    __gt__ = _binary(_less, swaps=True)
    __le__ = _binary(_less_or_equal)
    __ge__ = _binary(_less_or_equal, swaps=True)

    def __neg__(self) -> int:
        return _multiply(self, -1)

    def __abs__(self) -> int:
        return maximum(self, -self)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Dim) and self.terms == other.terms)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return self._hash

    def __index__(self) -> int:
        return oracle.get()(self)

    def __bool__(self) -> bool:
        return bool(int(unequal(self, 0)))

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        terms = (
            "*".join(map(str, [*([factor] if factor != 1 or not monomial else []), *monomial]))
            for monomial, factor in sorted(self.terms.items(), reverse=True)
        )
        return " + ".join(terms).replace("+ -", "- ")


def dim(name: str) -> int:
    """The size of that name."""
    return opaque(name, within=(0, LARGEST_SIZE))


def opaque(
    function: Callable[..., int] | str,
    *operands: int,
    within: Bounds = (-LARGEST_SIZE, LARGEST_SIZE),
) -> int:
    """`function(*operands)`, put off until they are known. The function must be hashable."""
    if within[0] == within[1]:
        return within[0]
    if not isinstance(function, str) and is_static(operands):
        return function(*operands)
    with _interning:
        if (atom := _atoms.get((function, operands))) is None:
            atom = _atoms[function, operands] = Atom(function, operands, within)
    return Dim({(atom,): 1})


def atom_of(size: int) -> Atom | None:
    """The atom, if the size is nothing more."""
    if isinstance(size, Dim) and len(size.terms) == 1:
        ((monomial, factor),) = size.terms.items()
        if factor == len(monomial) == 1:
            return monomial[0]
    return None


def bounds(size: int) -> Bounds:
    return size.bounds if isinstance(size, Dim) else (size, size)


def is_static(sizes: Iterable[object]) -> bool:
    return Dim not in map(type, sizes)


def names_in(sizes: Iterable[object]) -> frozenset[str]:
    return _NO_NAMES.union(*[size.names for size in sizes if isinstance(size, Dim)])


def _bounds_of_difference(a: int, b: int) -> Bounds:
    if isinstance(a, Dim) and isinstance(b, Dim):
        return bounds(a - b)  # in which terms may cancel
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return a_low - b_high, a_high - b_low


def maximum(a: int, b: int) -> int:
    low, high = _bounds_of_difference(a, b)
    return a if low >= 0 else b if high <= 0 else _extreme(max, a, b)


def minimum(a: int, b: int) -> int:
    low, high = _bounds_of_difference(a, b)
    return b if low >= 0 else a if high <= 0 else _extreme(min, a, b)


@_remembered
def _extreme(function: Callable[..., int], a: int, b: int) -> int:
    low, high = map(function, bounds(a), bounds(b))
    return opaque(function, *_flattened(function, a, b), within=(low, high))


def _flattened(function: Callable[..., int], *sizes: int) -> list[int]:
    """The operands of an associative function, each once and in a canonical order."""
    operands: set[int] = set()
    for size in sizes:
        atom = atom_of(size)
        operands.update(atom.operands if atom and atom.function is function else [size])
    return sorted(operands, key=lambda size: sorted(terms_of(size).items()))


def unequal(a: int, b: int) -> int:
    """1 where they differ and else 0, whereas `!=` compares their expressions."""
    return minimum(abs(a - b), 1)


def where(condition: int, a: int, b: int) -> int:
    return b + condition * (a - b)


def stretched(*sizes: int) -> int:
    return next((size for size in sizes if size != 1), 1)


@_remembered
def broadcast(a: int, b: int) -> int:
    """The size that two axes broadcast to, if they can."""
    if a == b or b == 1:
        return a
    sizes = [size for size in _flattened(stretched, a, b) if size != 1]
    if fixed := [size for size in sizes if not isinstance(size, Dim)]:
        return fixed[0]
    if multiples := [size for size in sizes if math.gcd(*terms_of(size).values()) > 1]:
        return multiples[0]  # such as batch * heads, which is never 1
    sizes = [size for size in sizes if not any(_is_capped(size, whole) for whole in sizes)]
    if len(sizes) < 2:
        return stretched(*sizes)
    return opaque(stretched, *sizes, within=(0, LARGEST_SIZE))


def _is_capped(size: int, whole: int) -> bool:
    """Whether it is `min(whole, n)` with n above 1, like the length of `positions[:whole]`."""
    atom = atom_of(size)
    operands = atom.operands if atom and atom.function is min else ()
    return whole in operands and all(n == whole or bounds(n)[0] > 1 for n in operands)


@immutable
class Scale:
    """Multiplies in floats of that type, and rounds down."""

    factor: float
    dtype: type[np.floating[Any]] = np.float64

    def __call__(self, size: int) -> int:
        return math.floor(self.dtype(min(size * self.factor, LARGEST_SIZE)))

    def of(self, size: int) -> int:
        numerator, denominator = float(self.factor).as_integer_ratio()
        if numerator == 1 or denominator == 1:
            return size * numerator // denominator
        return opaque(self, size, within=(0, LARGEST_SIZE))


def evaluate(size: int, sizes: Sizes, known: dict[Atom, int] | None = None) -> int:
    """The size's value. `known` keeps the atoms' values for further calls with the same `sizes`."""
    known = {} if known is None else known
    with suppress(KeyError):  # most of a graph's sizes are made of the same few atoms
        return _value(size, known)
    return evaluate_all([size], sizes, known)[0]


def evaluate_all(wanted: Collection[int], sizes: Sizes, known: dict[Atom, int]) -> list[int]:
    """Like `evaluate`, with one search for the atoms of them all."""
    for atom in atoms_in(wanted, known):
        if isinstance(atom.function, str):
            known[atom] = sizes[atom.function]
        else:
            try:
                known[atom] = atom.function(*[_value(n, known) for n in atom.operands])
            except ZeroDivisionError:
                raise ShapeError("a size is divided by zero") from None
    return [_value(size, known) for size in wanted]


def _value(size: int, known: Mapping[Atom, int]) -> int:
    if not isinstance(size, Dim):
        return size
    total = 0
    for monomial, term in size.terms.items():
        for atom in monomial:
            term *= known[atom]
        total += term
    return total


def atoms_in(sizes: Iterable[int], known: Mapping[Atom, object]) -> list[Atom]:
    """The atoms that they need beyond the `known` ones, each after its operands'."""
    found: set[Atom] = set()
    pending = list(sizes)
    while pending:
        if isinstance(size := pending.pop(), Dim):
            for monomial in size.terms:
                for atom in monomial:
                    if atom not in known and atom not in found:
                        found.add(atom)
                        pending += atom.operands
    return sorted(found, key=operator.attrgetter("serial"))
