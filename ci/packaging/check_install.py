"""Checks an installed mxdnn: that it is whole, stands alone, is small, and gives right answers."""

import argparse
import sys
import time
from importlib.metadata import files
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

ROOT = Path(__file__).resolve().parents[2]
SIZE_LIMIT_MB = 80
LIBRARIES = ["libgomp.so.1", "libmxdnn_cxxabi.so", "libmxdnn_dnnl.so.3"]

_rng = np.random.default_rng(0)
X = _rng.standard_normal((2, 16, 12, 12), dtype=np.float32)
WEIGHT = _rng.standard_normal((32, 16, 3, 3), dtype=np.float32)
CONVOLVED = np.einsum("nchwij,ocij->nohw", sliding_window_view(X, (3, 3), (2, 3)), WEIGHT)


def check_files() -> None:
    installed = files("mxdnn") or []
    sources = (file.relative_to(ROOT) for file in ROOT.glob("mxdnn/**/*.py"))
    if missing := sorted({*map(str, sources)} - {*map(str, installed)}):
        sys.exit(f"the wheel lacks {missing}")
    libraries = sorted(file.name for file in installed if file.match("lib*.so*"))
    if libraries != LIBRARIES:
        sys.exit(f"the wheel holds {libraries}, and should hold {LIBRARIES}")
    megabytes = sum(Path(file.locate()).stat().st_size for file in installed) / 1e6
    if megabytes >= SIZE_LIMIT_MB:
        sys.exit(f"mxdnn takes {megabytes:.1f} MB, and the limit is {SIZE_LIMIT_MB} MB")
    print(f"mxdnn is whole, and takes {megabytes:.1f} MB")


def check_convolution() -> None:
    start = time.perf_counter()
    import mxdnn

    milliseconds = 1e3 * (time.perf_counter() - start)
    if not Path(mxdnn.__file__).is_relative_to(sys.prefix):
        sys.exit(f"{mxdnn.__file__} is not part of this environment")
    for own_kernels in False, True:
        with mxdnn.options(backend="onednn", own_kernels=own_kernels):
            np.testing.assert_allclose(mxdnn.convolution(X, WEIGHT), CONVOLVED, atol=1e-4)
    print(f"mxdnn imports in {milliseconds:.0f} ms, and convolves")


def check_onnx() -> None:
    from onnx import numpy_helper, parser

    import mxdnn
    import mxdnn.ort

    proto = parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17]>
        net (float[n, 16, h, w] x) => (float[] y) { sums = Conv(x, weight) y = Relu(sums) }"""
    )
    proto.graph.initializer.append(numpy_helper.from_array(WEIGHT, "weight"))
    contents = proto.SerializeToString()
    for y in mxdnn.load(contents)(X), *mxdnn.ort.InferenceSession(contents).run(None, {"x": X}):
        np.testing.assert_allclose(y, np.maximum(CONVOLVED, 0), atol=1e-3)
    print("mxdnn runs an ONNX model from its bytes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--onnx", action="store_true", help="check what needs the onnx package")
    if parser.parse_args().onnx:
        check_onnx()
    else:
        check_files()
        check_convolution()


if __name__ == "__main__":
    main()
