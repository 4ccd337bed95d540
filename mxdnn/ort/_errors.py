"""ONNX Runtime's exceptions, and which of them stands for each of mxdnn's."""

from typing import ClassVar, Self

from .._native.errors import Error, ModelError, ParameterError, UnsupportedError

__all__ = [
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoaded",
    "NoModel",
    "NoSuchFile",
    "NotImplemented",
    "RuntimeException",
]


class Status(Error):
    """Its message starts as in ONNX Runtime, since applications search it for the status."""

    prefix: ClassVar[str]

    def __init_subclass__(cls, code: int, name: str) -> None:
        cls.prefix = f"[ONNXRuntimeError] : {code} : {name} : "

    @classmethod
    def because(cls, reason: object) -> Self:
        return cls(f"{cls.prefix}{reason}")


class Fail(Status, code=1, name="FAIL"):
    """An operator failed, or the call was terminated."""


class InvalidArgument(Status, code=2, name="INVALID_ARGUMENT"):
    """An input, an output's name or an option is wrong."""


class NoSuchFile(Status, code=3, name="NO_SUCHFILE"):
    """The model's file is missing."""


class NoModel(Status, code=4, name="NO_MODEL"):
    """Never raised, but applications name it."""


class EngineError(Status, code=5, name="ENGINE_ERROR"):
    """Never raised, but applications name it."""


class RuntimeException(Status, code=6, name="RUNTIME_EXCEPTION"):
    """Never raised, but applications name it."""


class InvalidProtobuf(Status, code=7, name="INVALID_PROTOBUF"):
    """The file is not an ONNX model, or is damaged."""


class ModelLoaded(Status, code=8, name="MODEL_LOADED"):
    """Never raised, but applications name it."""


class NotImplemented(Status, code=9, name="NOT_IMPLEMENTED"):
    """The model needs an operator or a type that mxdnn lacks."""


class InvalidGraph(Status, code=10, name="INVALID_GRAPH"):
    """The file can be read, but its graph breaks ONNX's rules."""


class EPFail(Status, code=11, name="EP_FAIL"):
    """Never raised, but applications name it."""


def translated(error: Error, if_model_is_bad: type[Status] = InvalidGraph) -> Status:
    kinds: dict[type[Error], type[Status]] = {
        UnsupportedError: NotImplemented,
        ParameterError: InvalidArgument,
        ModelError: if_model_is_bad,
    }
    return next((kinds[kind] for kind in kinds if isinstance(error, kind)), Fail).because(error)
