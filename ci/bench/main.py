"""Times mxdnn beside its peers, after checking that their outputs agree."""

import argparse
import importlib.util
import json
import os
import platform
import re
import shutil
import signal
from importlib import metadata
from pathlib import Path

ON_MODELS = "models", "cold", "busy", "pairs", "own_kernels", "threads"
SUITES = "calls", "winograd", *ON_MODELS, "accuracy", "uncalibrated", "training", "streams"
GROUPS = "standard", "families", "corpus", "transformers", "mxnet"
COMPARED = "calls", "models", "training"
RUNTIMES = "mxdnn", "onnxruntime", "openvino", "pytorch"
PRECISIONS = "float32", "int16", "bfloat16", "int8"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ci/bench/run", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; by default all")
    add("-k", "--match", default="", metavar="REGEX", help="only the calls or models so named")
    add("--rounds", type=int, default=5, help="how often each side takes a turn (%(default)s)")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every runtime")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add(
        "--against",
        type=Path,
        metavar="PYTHON",
        help=f"compare with the mxdnn of that interpreter: in {', '.join(COMPARED)} (the default) "
        "in place of the peers, and in streams beside them",
    )
    add = parser.add_argument_group("calls").add_argument
    add("--plain", action="store_true", help="give mxdnn its data as NCHW NumPy arrays")
    add = parser.add_argument_group("models and training").add_argument
    add("--batch", type=int, nargs="+", help="by default 1, and 16 for training")
    add = parser.add_argument_group("models, winograd and uncalibrated").add_argument
    add("--precision", choices=PRECISIONS, help="by default float32, and int8 too with --against")
    add = parser.add_argument_group(", ".join(ON_MODELS)).add_argument
    add("-g", "--group", nargs="+", choices=GROUPS, default=GROUPS, help="by default all")
    add("--runtime", nargs="+", choices=RUNTIMES, default=RUNTIMES[:3], help="default: no pytorch")
    add("--chart", type=Path, metavar="FILE", help="draw `models`, as in docs/speed.svg")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite is called {min(unknown)!r}; choose from {', '.join(SUITES)}")
    if min(options.rounds, options.threads, *options.batch or ()) < 1:
        parser.error("--rounds, --threads and --batch must be at least 1")
    if not options.against:
        options.precision = options.precision or PRECISIONS[0]
    elif not shutil.which(options.against):
        parser.error(f"--against {options.against}: expected the path of a Python interpreter")
    elif others := set(options.suites) - {*COMPARED, "streams"}:
        parser.error(f"--against does not apply to {min(others)}")
    return options


def describe_machine(threads: int) -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {threads} threads"


def main() -> None:
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its processes end with it
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    options.machine = describe_machine(options.threads)
    peers = "torch", "onnxruntime", "openvino"
    versions = {name: metadata.version(name) for name in peers if importlib.util.find_spec(name)}
    print(f"{options.machine}; {', '.join(map(' '.join, versions.items()))}")
    results = {"machine": options.machine, "versions": versions}
    if options.against:
        import against

        against.describe_sides(options)
    for suite in options.suites or (COMPARED if options.against else SUITES):
        if options.against and suite in COMPARED:
            results[suite] = against.run(suite, options)
        else:
            results[suite] = importlib.import_module(suite).run(options)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))
    if faults := importlib.import_module("contest").faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
