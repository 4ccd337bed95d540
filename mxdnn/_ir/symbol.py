"""Symbols: what operators take and return while a graph is being built."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from .._native.array import Array, as_array, element_type
from .._native.dispatch import Traced
from .._native.errors import ParameterError, ShapeError, UnsupportedError, printable
from . import dtypes
from .immutable import immutable
from .node import Macro, Node
from .op import DType, Op, Shape, Spec, several

if TYPE_CHECKING:
    from .._autodiff.executor import Executor

_Function = TypeVar("_Function", bound=Callable[..., Any])
_implementations: dict[object, Callable[..., Any]] = {
    np.positive: lambda x: x,
    **{getattr(np, name): attrgetter(name) for name in ("shape", "ndim")},
}


def implements(*functions: object) -> Callable[[_Function], _Function]:
    """Says what a function of NumPy, or a method of Symbol, does on symbols."""

    def register(implementation: _Function) -> _Function:
        _implementations.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def _reduction(function: Callable[..., Any], description: str) -> Callable[..., "Symbol"]:
    def method(self: "Symbol", axis: Any = None, *, keepdims: bool = False) -> Any:
        return _implementations[function](self, axis, keepdims=keepdims)

    method.__name__ = function.__name__
    method.__doc__ = f"The {description} along `axis`, or among all."
    return method


class Symbol(Traced, NDArrayOperatorsMixin):
    """An array that is yet to be computed. Operators on symbols build a graph.

    Get one from `mxdnn.variable`, or as an argument of a function that mxdnn traces. The `symbol`
    of a model with several outputs stands for them all, and `symbol[i]` is one of them.
    """

    __module__ = "mxdnn"
    __slots__ = ("_node", "_output")

    def __init__(self, _node: Node, _output: int | None = 0) -> None:
        self._node, self._output = _node, _output

    @property
    def inputs(self) -> list[str]:
        """The names of the variables that it depends on, in the order of their first use."""
        from .walk import variables

        return list(variables(self._parts))

    def infer_shape(self, /, **shapes: Sequence[int]) -> Any:
        """The result's shape, given each variable's. Several results give a list."""
        results = _implementations[Symbol.infer_shape](self._parts, shapes)
        return results if self._output is None else results[0]

    def bind(
        self, args: Mapping[str, Any], grad_req: str | Mapping[str, str] = "null"
    ) -> "Executor":
        """An Executor over `args`. NumPy arrays are copied, and LayoutArrays are followed.

        `grad_req` is "write", "add" or "null", or a dict of those in which "null" is the default.
        """
        executor: Executor = _implementations[Symbol.bind](self._parts, args, grad_req)
        return executor

    @property
    def _parts(self) -> list["Symbol"]:
        return outputs_of(self._node) if self._output is None else [self]

    @property
    def _spec(self) -> Spec | None:
        specs = self._node.specs
        return None if specs is None or self._output is None else specs[self._output]

    @property
    def _known_spec(self) -> Spec:
        if (specs := self._node.specs) is None or self._output is None:
            raise ShapeError("a symbol that comes from variable() has no shape until it is bound")
        return specs[self._output]

    @property
    def shape(self) -> Shape:
        """The size of each axis. Like `ndim`, `size` and `dtype`, it is known while tracing."""
        return self._known_spec.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._known_spec.size

    @property
    def dtype(self) -> DType:
        """The NumPy type of the elements."""
        return self._known_spec.dtype

    @property
    def T(self) -> "Symbol":
        """The axes reversed."""
        return self.transpose()

    def reshape(self, *shape: Any) -> "Symbol":
        """The same elements in another shape, of which one size may be -1."""
        return self._through(np.reshape, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> "Symbol":
        """The axes in the given order, or reversed."""
        return self._through(np.transpose, axes[0] if len(axes) == 1 else axes or None)

    def astype(self, dtype: DTypeLike) -> "Symbol":
        """The elements converted as NumPy does."""
        element = element_type(dtype)
        is_same = self._spec and self.dtype == element
        return self if is_same else self._through(Symbol.astype, element)

    def copy(self) -> "Symbol":
        """Itself, since a symbol never changes."""
        return self

    sum, mean = _reduction(np.sum, "sum"), _reduction(np.mean, "mean")
    max, min = _reduction(np.max, "largest element"), _reduction(np.min, "smallest element")
    argmax = _reduction(np.argmax, "index of the largest element")
    argmin = _reduction(np.argmin, "index of the smallest element")

    def clip(self, min: Any = None, max: Any = None) -> "Symbol":
        """The elements, brought within the bounds."""
        return self._through(np.clip, min, max)

    def take(self, indices: Any, axis: int | None = None) -> "Symbol":
        """The entries at `indices` along an axis, or in row-major order."""
        return self._through(np.take, indices, axis)

    def cumsum(self, axis: int | None = None) -> "Symbol":
        """The running sums along an axis, or in row-major order."""
        return self._through(np.cumsum, axis)

    def __getitem__(self, index: Any) -> "Symbol":
        if self._output is None and isinstance(index, int):
            return self._parts[index]
        return self._through(Symbol.__getitem__, index)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise UnsupportedError("a symbol cannot be assigned to; build the result with concat")

    def _through(self, function: object, *arguments: Any) -> "Symbol":
        result: Symbol = _implementations[function](self, *arguments)
        return result

    def __len__(self) -> int:
        if self._output is None:
            return len(self._parts)
        if self._spec is None or not self.ndim:
            raise TypeError("this symbol has no first axis, or none that is known yet")
        return self.shape[0]

    def __iter__(self) -> Iterator["Symbol"]:
        return (self[position] for position in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # `x += y` arrives with out=x. A symbol cannot change, so the name is bound to a new one.
        rebinds = options.keys() == {"out"} and options["out"][0] is self is inputs[0]
        if ufunc not in _implementations or method != "__call__" or (options and not rebinds):
            raise UnsupportedError(
                f"np.{ufunc.__name__} cannot be traced like this; use an operator or a CustomOp"
            )
        return _implementations[ufunc](*inputs)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any
    ) -> Any:
        if not all(issubclass(kind, Symbol | Array | np.ndarray) for kind in types):
            return NotImplemented
        if function not in _implementations:
            raise UnsupportedError(
                f"np.{function.__name__} cannot be traced; use an operator or a CustomOp"
            )
        return _implementations[function](*args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(
            "a symbol has no values yet; to use NumPy in a graph, write a CustomOp"
        )

    def __bool__(self) -> NoReturn:
        raise UnsupportedError("a symbol has no values yet, so a graph cannot branch on it")

    def __eq__(self, other: object) -> Any:
        is_same = (
            isinstance(other, Symbol)
            and self._node is other._node
            and self._output == other._output
        )
        # A dict meets a second object for one value. `x == x` is the test for NaN.
        return (is_same and self is not other) or _Equality(np.equal, self, other, is_same)

    def __ne__(self, other: object) -> Any:
        return _Equality(np.not_equal, self, other, not self == other)

    def __hash__(self) -> int:
        return hash((self._node.serial, self._output))

    def __repr__(self) -> str:
        node, spec = self._node, self._spec
        what = node.name or (node.op.name if node.op else "array")
        known = "" if spec is None else f": {spec.dtype}{list(spec.shape)}"
        return f"<Symbol {printable(what)}{known}>"

    def _trace(self, op: Op, inputs: tuple[Any, ...], out: object, req: object) -> Any:
        if out is not None or req != "write":
            raise ParameterError(
                "out and req do not apply to symbols, whose graph plans the memory"
            )
        symbols = [lift(item) for item in inputs]
        # One node for each operator is what gradients, passes and exporters expect.
        results = several(op.decompose(*symbols)) if op.is_fusion else trace(op, symbols)
        return results[0] if len(results) == 1 else tuple(results)

    def _weak(self, scalar: complex) -> "Symbol":
        return trace(WeakScalar(scalar, type(scalar).__name__), [lift(self)])[0]


class _Equality(Symbol):
    """`a == b` or `a != b`. It compares elements once it is used as an array.

    As a truth value it tells whether they are one symbol, so that lists and dicts can hold them.
    """

    __slots__ = ("_operands", "_truth", "_ufunc")

    def __init__(self, ufunc: np.ufunc, a: Symbol, b: object, truth: bool) -> None:
        self._ufunc, self._operands, self._truth = ufunc, (a, b), truth

    def __bool__(self) -> bool:  # type: ignore[override]
        return self._truth

    def __getattr__(self, name: str) -> Any:
        if name in Symbol.__slots__:
            result = self._ufunc(*self._operands)
            self._node, self._output = result._node, result._output
        return object.__getattribute__(self, name)


@immutable
class WeakScalar(Macro):
    """A Python number, in the type that it takes beside the input."""

    name = "scalar"

    value: complex
    kind: str
    """Keeps 1 apart from 1.0."""

    def expand(self, *inputs: Symbol) -> Sequence[Symbol]:
        try:
            return [lift(np.array(self.value, dtypes.with_scalar(inputs[0].dtype, self.value)))]
        except OverflowError as error:
            raise ParameterError(str(error)) from None


def variable(name: str) -> Symbol:
    """A named input of a graph. Variables of one name are the same input."""
    if not isinstance(name, str) or not name:
        raise ParameterError(f"variable: name={name!r}, expected a string that is not empty")
    return Symbol(Node(None, name=name, is_variable=True))


def placeholder(
    spec: Spec, name: str | None = None, data: Any = None, *, is_parameter: bool = False
) -> Symbol:
    """A variable whose shape and type are known."""
    return Symbol(Node(None, (), (spec,), name, data, is_variable=True, is_parameter=is_parameter))


def spec_of(array: Any) -> Spec:
    return Spec(array.shape, array.dtype)


def lift(item: Any, name: str | None = None) -> Symbol:
    """A symbol as it is, or a leaf that holds an array."""
    if not isinstance(item, Symbol):
        # A graph copies any array but mxdnn's own, whose later writes it follows.
        specs, is_literal = (spec_of(as_array(item)),), not isinstance(item, Array)
        return Symbol(Node(None, (), specs, name, item, is_parameter=True, is_literal=is_literal))
    if item._output is None:
        raise ParameterError(f"this symbol has {len(item)} outputs; choose one with symbol[i]")
    return item


def trace(op: Op, inputs: Sequence[Symbol]) -> list[Symbol]:
    specs = [symbol._spec for symbol in inputs]
    if None in specs:
        return outputs_of(Node(op, tuple(inputs)))
    if isinstance(op, Macro):
        return list(op.expand(*inputs))
    return outputs_of(Node(op, tuple(inputs), several(op.infer(*specs))))


def outputs_of(node: Node) -> list[Symbol]:
    count = node.op.output_count if node.op else 1
    return [Symbol(node)] if count == 1 else [Symbol(node, output) for output in range(count)]
