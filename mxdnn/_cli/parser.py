"""The commands' arguments and help."""

import argparse
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from .._version import __version__
from . import bench, export, info, quantization, run

_EXAMPLES = """examples:
  mxdnn info resnet-symbol.json
  mxdnn run resnet-symbol.json cat.jpg --imagenet --labels synset.txt
  mxdnn bench resnet.onnx --shape 8,3,224,224
  mxdnn bench resnet.onnx photos/ --imagenet --compare
  mxdnn convert resnet-symbol.json resnet.onnx
  mxdnn quantize resnet.onnx resnet-int8.onnx photos/ --imagenet

`mxdnn COMMAND --help` lists a command's options."""
_INPUT_HELP = (
    "a .npy file, a .npz of arrays by input name, an image, or a folder of those. They fill the "
    "model's inputs in order, again and again; NAME=FILE chooses the input, and "
    "NAME=16000 or NAME=0.5,1 gives it values"
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # A script that abbreviated a flag would break when a later release added a similar one.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see `{self.prog} --help`)\n")


def build() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="mxdnn",
        description="Runs MXNet checkpoints and ONNX models on the CPU, and converts them to ONNX.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"mxdnn {__version__}")
    parser.set_defaults(command=lambda _: parser.print_help())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(function: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        summary = function.__doc__
        added = commands.add_parser(function.__name__, help=summary, description=summary)
        added.set_defaults(command=function)
        _add_model(added, is_optional=function is info.info)
        return added

    _add_info(command(info.info))
    _add_run(command(run.run))
    _add_bench(command(bench.bench))
    _add_convert(command(export.convert))
    _add_quantize(command(quantization.quantize))
    return parser


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = build()
    # argparse leaves over the files that follow an option, as in `run MODEL a.jpg --top 3 b.jpg`.
    options, rest = parser.parse_known_args(arguments)
    if rest and ("inputs" not in options or any(item.startswith("-") for item in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    options.inputs = [*getattr(options, "inputs", ()), *rest]
    return options


def _add_model(parser: argparse.ArgumentParser, *, is_optional: bool) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        nargs="?" if is_optional else None,
        help="an ONNX file, or an MXNet checkpoint's symbol, .params file or prefix",
    )
    add = parser.add_argument_group("the model").add_argument
    add("--params", metavar="FILE", help="the parameters (default: the last epoch beside it)")
    add(
        "--shape",
        metavar="[NAME=]N,C,H,W",
        type=_named_shape,
        action="append",
        default=[],
        help="an input's shape, where the file stores none; give it once for each input",
    )
    add(
        "--outputs",
        metavar="NAME,...",
        type=_names,
        action="extend",
        help="inner values to stop at, in place of the model's outputs",
    )
    add("--threads", metavar="N", type=_count, help="how many to use (default: all cores)")


def _add_precision(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--precision",
        choices=("float32", "bfloat16", "int16"),
        default="float32",
        help="the type to compute in (default: float32)",
    )


def _add_info(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--internals", action="store_true", help="list the names that --outputs takes"
    )


def _add_run(parser: argparse.ArgumentParser) -> None:
    _add_inputs(parser)
    add = parser.add_argument
    add("-o", "--out", metavar="OUT.npz", type=Path, help="save the outputs by name, or as .npy")
    add("--top", metavar="K", type=_count, help="classes to show (default: 5)")
    add("--labels", metavar="FILE", type=Path, help="the classes' names, one on each line")
    _add_precision(parser)


def _add_bench(parser: argparse.ArgumentParser) -> None:
    _add_inputs(parser, "Those left out are random")
    add = parser.add_argument
    add("--runs", metavar="N", type=_count, help="calls to time (default: two seconds' worth)")
    add("--steps", action="store_true", help="also list every step, with its node and kernel")
    add("--trace", metavar="OUT.json", type=Path, help="write a Chrome trace, for Perfetto")
    add(
        "--compare",
        action="store_true",
        help="compare the speed, error and memory of all precisions on the inputs",
    )
    _add_precision(parser)


def _add_convert(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("out", metavar="OUT.onnx", type=Path, help="it is replaced only if the check passes")
    _add_inputs(parser, "Those left out are random")
    add("--fixed", action="store_true", help="keep every size of --shape, and leave no axis free")


def _add_quantize(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("out", metavar="OUT.onnx", type=Path, help="where to write the int8 model")
    _add_inputs(parser, "Without any, --dynamic is implied")
    add(
        "--dynamic",
        action="store_true",
        help="quantise only fully connected layers, with no calibration, as suits transformers",
    )
    add(
        "--exclude",
        metavar="NAME,...",
        type=_names,
        action="extend",
        default=[],
        help="layers to keep in float32",
    )


def _add_inputs(parser: argparse.ArgumentParser, if_absent: str | None = None) -> None:
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="*" if if_absent else "+",
        default=[],
        help=f"{_INPUT_HELP}. {if_absent}" if if_absent else _INPUT_HELP,
    )
    add = parser.add_argument_group(
        "images",
        "Pixels run from 0 to 255, and become (pixel - mean) * scale / std. "
        "Give one number, or one for each channel in the model's order.",
    ).add_argument
    add("--size", metavar="H[,W]", type=_size, help="the model's image size (default: its file's)")
    add(
        "--resize",
        metavar="N",
        type=_count,
        help="scale the shorter side to N and crop the centre to --size, instead of stretching",
    )
    add("--mean", metavar="M,...", type=_numbers, help="default: 0")
    add("--scale", metavar="S,...", type=_numbers, help="such as 1/255 (default: 1)")
    add("--std", metavar="D,...", type=_numbers, help="default: 1")
    add(
        "--channel-order",
        type=str.lower,
        choices=("rgb", "bgr", "gray"),
        help="default: rgb, or gray for an input of one channel",
    )
    add(
        "--imagenet",
        action="store_true",
        help="defaults for most classifiers: a centre crop of 224, and ImageNet's mean and std",
    )


def _expecting(what: str, text: str) -> argparse.ArgumentTypeError:
    return argparse.ArgumentTypeError(f"got {text!r}, expected {what}")


def _items(text: str, separators: str = r",\s") -> list[str]:
    return re.findall(f"[^{separators}]+", text.strip("()[] "))


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _sizes(text: str, what: str, least: int = 1) -> tuple[int, ...]:
    items = _items(text, r",x\s")
    if not items or not all(
        re.fullmatch(r"\d{1,9}", item) and int(item) >= least for item in items
    ):
        raise _expecting(what, text)
    return tuple(map(int, items))


def _count(text: str) -> int:
    if len(sizes := _sizes(text, "a positive integer")) != 1:
        raise _expecting("one integer", text)
    return sizes[0]


def _size(text: str) -> tuple[int, int]:
    if len(sizes := _sizes(text, "a size such as 224 or 480,640")) > 2:
        raise _expecting("a height, and at most a width", text)
    return sizes[0], sizes[-1]


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    return name, _sizes(sizes, "a shape such as data=1,3,224,224", least=0)


def _numbers(text: str) -> tuple[float, ...]:
    try:
        fractions = (item.partition("/") for item in _items(text))
        numbers = tuple(float(top) / float(bottom or 1) for top, _, bottom in fractions)
    except (ValueError, ZeroDivisionError):
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise _expecting("numbers such as 0.5, 1/255 or 123.7,116.3,103.5", text)
    return numbers
