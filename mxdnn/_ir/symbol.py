"""Symbols: what operators take and return while a graph is being built."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from .._array.protocols import are_known
from .._native import indexing
from .._native.array import Array, as_array, element_type
from .._native.dispatch import Traced
from .._native.errors import ParameterError, ShapeError, UnsupportedError, printable
from .._ops import arithmetic, matmul, reduce
from .._ops.activation import activation
from .._ops.concat import concat
from .._ops.copy import Cast
from .._ops.fused import Fused
from .._ops.views import Index, Pick, Reshape, Transpose, frozen
from .._plan.eager import apply
from . import dtypes
from .node import Macro, Node
from .op import DType, Op, Shape, Spec, several

if TYPE_CHECKING:
    from .._autodiff.executor import Executor

_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: arithmetic.add,
    np.subtract: arithmetic.subtract,
    np.multiply: arithmetic.multiply,
    np.divide: arithmetic.divide,
    np.maximum: arithmetic.maximum,
    np.minimum: arithmetic.minimum,
    np.power: arithmetic.power,
    np.matmul: matmul.matmul,
    np.negative: partial(arithmetic.multiply, b=-1),
    np.positive: lambda x: x,
    **{
        getattr(np, name): partial(activation, act_type=name)
        for name in ("abs", "exp", "log", "sqrt", "square", "tanh")
    },
}

_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.sum: reduce.sum,
    np.mean: reduce.mean,
    np.max: reduce.max,
    np.min: reduce.min,
    np.concatenate: lambda arrays, axis=0: concat(arrays, axis),
    np.reshape: lambda x, shape: x.reshape(shape),
    np.transpose: lambda x, axes=None: x.transpose(axes),
    **{getattr(np, name): attrgetter(name) for name in ("shape", "ndim")},
}


def _as_method(reduction: Callable[..., Any]) -> Callable[..., "Symbol"]:
    """Without `out` and `req`, which do not apply to symbols."""

    def method(self: "Symbol", axis: Any = None, *, keepdims: bool = False) -> Any:
        return reduction(self, axis, keepdims=keepdims)

    method.__name__, method.__doc__ = reduction.__name__, reduction.__doc__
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
        from .._autodiff.executor import infer_shapes

        results = infer_shapes(self._parts, shapes)
        return results if self._output is None else results[0]

    def bind(
        self, args: Mapping[str, Any], grad_req: str | Mapping[str, str] = "null"
    ) -> "Executor":
        """An Executor over `args`. NumPy arrays are copied, and LayoutArrays are followed.

        `grad_req` is "write", "add" or "null", or a dict of those in which "null" is the default.
        """
        from .._autodiff.executor import Executor

        return Executor(self._parts, args, grad_req)

    @property
    def _parts(self) -> list["Symbol"]:
        return outputs_of(self._node) if self._output is None else [self]

    @property
    def _spec(self) -> Spec | None:
        specs = self._node.specs
        return None if specs is None or self._output is None else specs[self._output]

    @property
    def _known_spec(self) -> Spec:
        if (spec := self._spec) is None:
            raise ShapeError("a symbol that comes from variable() has no shape until it is bound")
        return spec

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
        return self._through(Reshape(indexing.unpacked("shape", shape)))

    def transpose(self, *axes: Any) -> "Symbol":
        """The axes in the given order, or reversed."""
        reverses = not axes or axes[0] is None
        return self._through(Transpose(None if reverses else indexing.unpacked("axes", axes)))

    def astype(self, dtype: DTypeLike) -> "Symbol":
        """The elements converted as NumPy does."""
        element = element_type(dtype)
        return self if self._spec and self.dtype == element else self._through(Cast(element))

    def copy(self) -> "Symbol":
        """Itself, since a symbol never changes."""
        return self

    sum, mean, max, min = (_as_method(f) for f in (reduce.sum, reduce.mean, reduce.max, reduce.min))

    def __getitem__(self, index: Any) -> "Symbol":
        if self._output is None and isinstance(index, int):
            return self._parts[index]
        entries = index if isinstance(index, tuple) else [index]
        pairs = [pair for entry in entries for pair in _unmasked(entry)]
        items = [item for item, _ in pairs]
        places = tuple(place for place, item in enumerate(items) if not indexing.is_basic(item))
        if not places:
            return self._through(Index.parse(items))
        template = tuple(
            None if place in places else frozen(item) for place, item in enumerate(items)
        )
        masked = tuple(pairs[place][1] for place in places)
        return self._through(Pick(template, places, masked), *(items[place] for place in places))

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise UnsupportedError("a symbol cannot be assigned to; build the result with concat")

    def _through(self, op: Op, *others: Any) -> "Symbol":
        result: Symbol = apply(op, self, *others)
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
        if ufunc not in _UFUNCS or method != "__call__" or (options and not rebinds):
            raise UnsupportedError(
                f"np.{ufunc.__name__} cannot be traced like this; use an operator or a CustomOp"
            )
        return _UFUNCS[ufunc](*inputs)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any
    ) -> Any:
        if not are_known(types, Symbol):
            return NotImplemented
        if function not in _FUNCTIONS:
            raise UnsupportedError(
                f"np.{function.__name__} cannot be traced; use an operator or a CustomOp"
            )
        return _FUNCTIONS[function](*args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(
            "a symbol has no values yet; to use NumPy in a graph, write a CustomOp"
        )

    def __bool__(self) -> NoReturn:
        raise UnsupportedError("a symbol has no values yet, so a graph cannot branch on it")

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Symbol)
            and self._node is other._node
            and self._output == other._output
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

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
        results: list[Symbol] = []
        for part, others in op.parts(symbols) if isinstance(op, Fused) else [(op, symbols)]:
            results = trace(part, [*results, *others])
        return results[0] if len(results) == 1 else tuple(results)

    def _weak(self, scalar: complex) -> "Symbol":
        return self._through(WeakScalar(scalar, type(scalar).__name__))


@dataclass(frozen=True)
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


def placeholder(spec: Spec, name: str | None = None, data: Any = None) -> Symbol:
    """A variable whose shape and type are known."""
    return Symbol(Node(None, specs=(spec,), name=name, data=data, is_variable=True))


def spec_of(array: Any) -> Spec:
    return Spec(array.shape, array.dtype)


def lift(item: Any, name: str | None = None) -> Symbol:
    """A symbol as it is, or a leaf that holds an array."""
    if not isinstance(item, Symbol):
        return Symbol(Node(None, specs=(spec_of(as_array(item)),), name=name, data=item))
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
    return [Symbol(node, output) for output in range(node.op.output_count if node.op else 1)]


def _unmasked(item: Any) -> Sequence[tuple[Any, int | None]]:
    """An entry of an index. A mask becomes, for each axis, its positions and the axis's size."""
    if indexing.is_basic(item) or isinstance(item, Symbol):
        return [(item, None)]
    if isinstance(item, Array) and item.dtype != bool:
        return [(item, None)]
    array = np.asarray(item)
    if array.dtype != bool:
        return [(array if array.size else array.astype(int), None)]
    if not array.ndim:
        raise UnsupportedError("a symbol cannot be indexed by a bool; None adds an axis")
    return list(zip(array.nonzero(), array.shape))
