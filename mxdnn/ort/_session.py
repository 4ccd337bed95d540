"""InferenceSession."""

import operator
import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .._array.layout_array import LayoutArray
from .._formats.files import InMemory, Source, reading
from .._ir.op import Data
from .._native.errors import Error, listed, printable
from .._native.runtime import call_with_threads
from ._binding import IOBinding
from ._errors import Fail, InvalidArgument, NoSuchFile, Status, translated
from ._models import Models, open_document
from ._options import RunOptions, SessionOptions
from ._providers import CPU, ProviderOptions, Providers, check_providers
from ._signature import ModelMetadata, NodeArg, checked, declared, with_inference
from ._values import OrtValue


class InferenceSession:
    """An ONNX model, from its path or its bytes. Run it from any number of threads."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        **without_effect: Any,
    ) -> None:
        source = _source_of(path_or_bytes)
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._options = options = sess_options or SessionOptions()
        self._threads = max(operator.index(options.intra_op_num_threads), 0)
        try:
            check_providers(providers, provider_options)
        except ValueError as error:  # here ONNX Runtime falls back, unlike in set_providers
            warnings.warn(f"{error}, so {CPU} is used", stacklevel=2)

        document = open_document(source)
        precision = options._entries.get("mxdnn.precision") or os.environ.get("MXDNN_PRECISION")
        initializers = {name: value.numpy() for name, value in options._initializers.items()}
        graph = document.proto.graph
        try:
            with reading(source):
                self._models = call_with_threads(
                    self._threads, Models, document, initializers, precision or "float32"
                )
                self._feedable = {
                    value.name: declared(value, options)
                    for value in graph.input
                    if value.name in document.inputs or value.name in self._models.overridable
                }
                outputs = [declared(value, options) for value in graph.output]
        except Error as error:
            raise translated(error) from error
        self._required = frozenset(document.inputs)
        self._outputs = with_inference(outputs, self._models.network, self._feedable)
        self._output_names, self._metadata = document.outputs, ModelMetadata._of(document)
        if options.optimized_model_filepath:
            _copy_file(source, Path(options.optimized_model_filepath))

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that every call must give."""
        return [each for name, each in self._feedable.items() if name in self._required]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default in the file."""
        return [each for name, each in self._feedable.items() if name not in self._required]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the file's order."""
        return list(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        """What the file says of itself."""
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        """The options that it was made with."""
        return self._options

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Data]:
        """A new C-ordered array for each of `output_names`, or for all outputs if it is empty."""
        names = self._chosen(output_names)
        feed = self._checked(input_feed)
        if run_options is not None and run_options.terminate:
            raise Fail.because("the terminate flag of the RunOptions is set")
        try:
            return call_with_threads(self._threads, self._run, names, feed)
        except Error as error:
            raise translated(error) from error

    def _run(self, names: Sequence[str], feed: dict[str, Data]) -> list[Data]:
        model = self._models.get(frozenset(names), frozenset(feed) - self._required)
        results = model(**feed)
        by_name = dict(zip(model.outputs, results if isinstance(results, tuple) else [results]))
        return [_copy_of(by_name[name]) for name in names]

    def _chosen(self, names: Sequence[str] | None) -> Sequence[str]:
        if isinstance(names, str):
            raise TypeError(f"output_names={names!r}, expected a list of names or None")
        for name in names or ():
            if name not in self._output_names:
                raise InvalidArgument.because(
                    f"Invalid output name:{printable(str(name))}. "
                    f"The outputs are {listed(self._output_names)}"
                )
        return names or self._output_names

    def _checked(self, feed: Mapping[str, Any]) -> dict[str, Data]:
        if not self._required <= feed.keys():
            missing = [each.name for each in self.get_inputs() if each.name not in feed]
            raise ValueError(
                f"Required inputs ({listed(missing)}) are missing from input feed ({listed(feed)})."
            )
        for name in feed:
            if name not in self._feedable:
                raise InvalidArgument.because(
                    f"Invalid input name: {printable(str(name))}. "
                    f"The inputs are {listed(self._feedable)}"
                )
        return {name: checked(value, self._feedable[name]) for name, value in feed.items()}

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Like `run`, with each result in an OrtValue."""
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Data], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, and there calls `callback(results, user_data, error_message)`."""

        def work(names: Sequence[str], feed: Mapping[str, Data]) -> None:
            try:
                results, message = self.run(names, feed, run_options), ""
            except Exception as error:
                results, message = [], str(error) or type(error).__name__
            callback(results, user_data, message)

        arguments = list(self._chosen(output_names)), self._checked(input_feed)
        threading.Thread(target=work, args=arguments).start()

    def io_binding(self) -> IOBinding:
        """An empty binding for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Reads the inputs that are bound, and writes the outputs that are."""
        if iobinding._session is not self:
            raise ValueError("the IOBinding belongs to another session")
        try:
            iobinding._fill(partial(self.run, run_options=run_options))
        except (Status, ValueError) as error:
            raise RuntimeError(f"Error in execution: {error}") from error

    def get_providers(self) -> list[str]:
        """The CPU's provider alone."""
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The CPU's provider has none."""
        return {CPU: {}}

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        """Has no effect, but for a warning of any provider that is not the CPU's."""
        check_providers(providers, provider_options)

    def enable_fallback(self) -> None:
        """Has no effect: there is no other provider to fall back from."""

    def disable_fallback(self) -> None:
        """Has no effect: there is no other provider to fall back from."""

    def end_profiling(self) -> str:
        """Empty, as no profile is written. `mxdnn.profile` covers a session's calls."""
        return ""


def _copy_of(result: LayoutArray) -> Data:
    """NumPy makes a plain copy with less ado than a plan does, which counts in a stream."""
    shared = result._share(False)
    return shared.copy() if shared is not None and shared.flags.c_contiguous else result.to_numpy()


def _source_of(path_or_bytes: object) -> Source:
    if isinstance(path_or_bytes, bytes):
        return InMemory(path_or_bytes)
    if not isinstance(path_or_bytes, str | os.PathLike):
        raise TypeError(f"the model is a {type(path_or_bytes).__name__}, expected a path or bytes")
    path = Path(path_or_bytes)
    if not path.exists():
        raise NoSuchFile.because(printable(f"{path}: there is no such file"))
    return path


def _copy_file(source: Source, target: Path) -> None:
    if isinstance(source, Path) and target.exists() and target.samefile(source):
        return
    try:
        with source.open("rb") as file:
            target.write_bytes(file.read())
    except OSError as error:
        raise Fail.because(f"optimized_model_filepath: {error}") from error
