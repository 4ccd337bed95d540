"""Models: what `compile`, `load` and `quantize` return."""

import copy
import copyreg
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ._ir.graph import Pass
from ._ir.symbol import Symbol
from ._native import context
from ._native.cpu_info import CPU
from ._native.dispatch import Traced
from ._native.errors import ParameterError, printable
from ._native.on_demand import importing
from ._ops.arguments import choice
from ._quantize.cpu_support import warn_if_unsupported
from ._runtime import specs
from ._runtime.arrays import NamedArrays
from ._runtime.function import PythonFunction
from ._runtime.network import Network, Port
from ._runtime.runner import Runner


class Model:
    """A network, planned once for each shape of input. Call it on arrays, from any thread."""

    __module__ = "mxdnn"

    def __init__(
        self,
        _network: Network,
        _precision: str = "float32",
        _calibration: dict[str, Any] | None = None,
    ) -> None:
        self._network, self._precision, self._calibration = _network, _precision, _calibration
        lower_precision: Pass | None = None
        if _calibration is not None and _calibration["ranges"] is None:
            from ._quantize.dynamic import DynamicInt8

            lower_precision = DynamicInt8(_calibration["exclude"])
        elif _calibration is not None:
            from ._quantize.int8 import Int8

            lower_precision = Int8.of(_calibration)
        elif isinstance(_precision, str) and _precision == "int8":
            raise ParameterError("precision='int8' needs sample inputs: use mxdnn.quantize")
        elif choice("precision", _precision, ("float32", "int16", "bfloat16")) == "bfloat16":
            from ._quantize.bfloat16 import in_bfloat16

            lower_precision = in_bfloat16
        warn_if_unsupported(_precision)
        self._in_int16 = _precision == "int16" and CPU.int16_is_faster
        self._runner = Runner(_network, lower_precision)

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs, in order."""
        return [port.name for port in self._network.inputs]

    @property
    def outputs(self) -> list[str]:
        """The names of the outputs, in order."""
        return list(self._network.outputs)

    @property
    def input_specs(self) -> dict[str, specs.TensorSpec]:
        """Each input's `.dtype` and `.shape`, by name, as far as the model's file declares them.

        An axis is an integer, or a name where it is free. Either field is None where it is unknown.
        """
        return specs.input_specs(self._network)

    @property
    def output_specs(self) -> dict[str, specs.TensorSpec]:
        """Like `input_specs`. What the file leaves out is inferred from those, where it can be."""
        return specs.output_specs(self._network)

    @property
    def metadata(self) -> dict[str, str]:
        """An ONNX file's `metadata_props`, and else an empty dict. `save` writes what it holds."""
        return self._network.metadata

    @property
    def internals(self) -> list[str]:
        """The names of the inner values, which `load` takes as `outputs`."""
        return list(self._network.internals)

    @property
    def params(self) -> NamedArrays:
        """The parameters by name. Writes to them show in the next call."""
        return NamedArrays(self._network.params)

    @property
    def symbol(self) -> Symbol:
        """The graph. Its variables are the inputs, and the parameters, which have defaults."""
        with importing():
            from ._autodiff import executor  # noqa: F401 (it implements `bind` and `infer_shape`)

        return self._network.symbol()

    @property
    def report(self) -> Any:
        """For a calibrated model, what each layer loses, else None. It prints as a table.

        Each row has `.name`, `.precision`, `.own_error` and `.total_error`.
        """
        from ._quantize.report import LayerReport, Report

        rows = self._calibration and self._calibration["report"]
        return None if rows is None else Report(LayerReport(*row) for row in rows)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """One LayoutArray, or a tuple of them. Inputs are cast to the model's types.

        They are given by position, by name, or as one dict by name.
        """
        network, runner = self._network, self._runner
        # Asking an abstract class is slow, and arrays have no keys.
        if (
            len(inputs) == 1
            and not named
            and hasattr(inputs[0], "keys")
            and isinstance(inputs[0], Mapping)
        ):
            named, inputs = dict(inputs[0]), ()
        for item in (*inputs, *named.values()) if named else inputs:
            if isinstance(item, Traced):
                results = network.inline(arguments := network.arrange(inputs, named))
                break
        else:
            arguments = runner.arrange(inputs, named)
            run = (
                runner.run
                if context.settings.get().int16 == self._in_int16
                else self._run_in_precision
            )
            results = network.inline_if_differentiated(arguments) or run(arguments)
        is_tuple = len(results) != 1 or network.returns_tuple(arguments)
        return tuple(results) if is_tuple else results[0]

    def _run_in_precision(self, arrays: dict[Port, Any]) -> list[Any]:
        """int16 is a choice of kernels, not a pass: it holds for whatever is planned meanwhile."""
        token = context.settings.set(context.settings.get()._replace(int16=self._in_int16))
        try:
            return self._runner.run(arrays)
        finally:
            context.settings.reset(token)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        shapes: Mapping[str, Sequence[int | None]] | None = None,
    ) -> None:
        """Writes the model as standard ONNX, replacing any file at `path` only once that is done.

        `shapes` maps input names to shapes, with None for a free axis. For an input that it leaves
        out, the file's free axes, the batch and the image axes are free wherever the graph allows.
        """
        from ._formats.onnx.writer import save

        save(self, path, shapes)

    def __reduce__(self) -> tuple[Any, ...]:
        from ._formats import pickles

        return _unpickle_model, (pickles.VERSION, pickles.state_of(self))

    def __copy__(self) -> "Model":
        restore, (version, state) = self.__reduce__()
        model: Model = restore(version, state | {"params": copy.deepcopy(state["params"])})
        return model

    def __repr__(self) -> str:
        return printable(
            f"<Model ({', '.join(self.inputs)}) -> ({', '.join(self.outputs)}), {self._precision}>"
        )


def compile(fn: Callable[..., Any], *, precision: str = "float32") -> Model:
    """A Model that traces and plans `fn` once for each shape of input.

    NumPy arrays that `fn` closes over are copied, and later writes to LayoutArrays are followed.
    """
    if not callable(fn):
        raise ParameterError(f"compile: fn is a {type(fn).__name__}, expected a function")
    return Model(PythonFunction(fn), precision)


def quantize(
    model: Model, batches: Iterable[Any] | None = None, *, exclude: Iterable[str] = ()
) -> Model:
    """An int8 Model, calibrated in one pass over `batches`. It shares its parameters with `model`.

    A batch is an array, or a tuple or dict of them for several inputs. `exclude` names layers to
    keep in float32; the result's `report` lists the layers, and what each loses.

    Without `batches`, only fully connected layers are quantised, which suits transformers. Each row
    of their data then gets its scale when the model runs, and there is no report.
    """
    from ._quantize.calibration import calibrate
    from ._quantize.dynamic import without_calibration

    if not isinstance(model, Model):
        raise ParameterError(f"quantize: model is a {type(model).__name__}, expected a Model")
    if batches is not None and (
        hasattr(batches, "shape")
        or isinstance(batches, Mapping)
        or not isinstance(batches, Iterable)
    ):
        raise ParameterError(
            f"quantize: batches is a {type(batches).__name__}, expected an iterable of inputs, "
            "such as [images]"
        )
    if not isinstance(exclude, Iterable):
        raise ParameterError(f"quantize: exclude={exclude!r}, expected a list of layers' names")
    names = [exclude] if isinstance(exclude, str) else list(exclude)
    if batches is None:
        signatures = dict(model._runner.signatures)
        latest = dict(next(reversed(signatures), ()))
        calibration = without_calibration(model._network, latest, names)
    else:
        calibration, signatures = calibrate(model._network, batches, names)
    network = copy.copy(model._network)  # with the same parameters
    network.metadata = dict(network.metadata)
    result = Model(network, "int8", calibration)
    result._runner.signatures = signatures  # so that `save` need not guess a shape
    return result


def _unpickle_model(version: int, state: dict[str, Any]) -> Model:
    """Pickles name this function as `mxdnn._unpickle_model`, so it stays there for good."""
    from ._formats import pickles

    return Model(*pickles.restore(version, state))


def _pickle_symbol(symbol: Symbol) -> tuple[Any, ...]:
    from ._formats import pickles

    return _unpickle_symbol, (pickles.VERSION, pickles.state_of_symbol(symbol))


def _unpickle_symbol(version: int, state: dict[str, Any]) -> Symbol:
    """Pickles name this function as `mxdnn._unpickle_symbol`, so it stays there for good."""
    from ._formats import pickles

    return pickles.restore_symbol(version, state)


_unpickle_model.__module__ = _unpickle_symbol.__module__ = "mxdnn"
copyreg.pickle(Symbol, _pickle_symbol)
