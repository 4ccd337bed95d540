"""The options of a session and of a call. Most are kept only so that they can be read back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from ._errors import NotImplemented
from ._values import OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "RunOptions",
    "SessionOptions",
]


class GraphOptimizationLevel(IntEnum):
    """Has no effect: mxdnn always optimises."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Has no effect: operators run one after another, each on all the threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """Has no effect."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True, eq=False)
class _Options:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False)

    def _add(self, key: str, value: str) -> None:
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"an entry is two strings, not {key!r:.60} and {value!r:.60}")
        self._entries[key] = value

    def _get(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} has no entry {key!r}")
        return self._entries[key]


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions(_Options):
    """For one call. With `terminate` set, a call fails before it starts."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        """Has no effect."""
        self._add(key, value)

    def get_run_config_entry(self, key: str, /) -> str:
        """What `add_run_config_entry` was given."""
        return self._get(key)


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions(_Options):
    """For one session, which reads them when it is made."""

    intra_op_num_threads: int = 0
    """With 0, the session follows `mxdnn.set_num_threads`."""
    optimized_model_filepath: str = ""
    """Gets a copy of the model, for applications that load it from there next time."""
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _sizes_by_name: dict[str, int] = field(default_factory=dict, init=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, init=False)
    _initializers: dict[str, OrtValue] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """The key "mxdnn.precision" chooses the precision. Other keys have no effect."""
        self._add(key, value)

    def get_session_config_entry(self, key: str, /) -> str:
        """What `add_session_config_entry` was given."""
        return self._get(key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Fixes the size of the free axes so named."""
        self._sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        """Fixes the size of the free axes so denoted, such as "DATA_BATCH"."""
        self._sizes_by_denotation[denotation.lower()] = size

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces the file's initializer of that name, if it has one."""
        self._initializers[name] = value

    def add_external_initializers(
        self, names: Sequence[str], values: Sequence[OrtValue], /
    ) -> None:
        """Gives the initializers whose data lies outside the model's file."""
        self._initializers.update(zip(names, values, strict=True))

    def register_custom_ops_library(self, path: str, /) -> None:
        """Refused: such a library calls into ONNX Runtime itself."""
        raise NotImplemented.because(
            f"mxdnn cannot use the operators in {path!r}; give them to mxdnn.load as custom_ops"
        )
