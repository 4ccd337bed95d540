"""mxdnn beside other native libraries, each pair in a process of its own."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

# Each runs native code, and the peers' code uses C++ streams or exceptions, which is where two
# copies of the C++ runtime collide.
WORK = {
    "mxdnn": """
import mxdnn, numpy as np
with mxdnn.options(backend="onednn", winograd=False):  # whose sums of ones are exact
    y = mxdnn.convolution(np.ones((2, 32, 40, 40), "float32"), np.ones((32, 32, 3, 3), "float32"))
assert (np.asarray(y) == 288).all()
""",
    "scipy": """
import io, scipy.fft, scipy.io, numpy as np
text = io.BytesIO()
scipy.io.mmwrite(text, scipy.fft.fft(np.ones((1, 8))).real)
assert scipy.io.mmread(io.BytesIO(text.getvalue()))[0, 0] == 8
""",
    "onnxruntime": """
import onnxruntime, onnxruntime.datasets, numpy as np
session = onnxruntime.InferenceSession(onnxruntime.datasets.get_example("sigmoid.onnx"))
assert np.allclose(session.run(None, {"x": np.zeros((3, 4, 5), "float32")}), 0.5)
""",
    "torch": """
import torch
assert (torch.conv2d(torch.ones(2, 32, 40, 40), torch.ones(32, 32, 3, 3)) == 288).all()
assert "C++" in torch.__config__.show()
""",
}

ONE_OPENMP = """
import threadpoolctl
pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "openmp"]
assert len(pools) == 1, pools
"""


def run(script, folder):
    command = sys.executable, "-X", "faulthandler", "-c", script
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("mxdnn_first", [True, False], ids=["mxdnn_first", "mxdnn_last"])
@pytest.mark.parametrize("peer", ["scipy", "onnxruntime", "torch"])
def test_either_import_order_works(peer, mxdnn_first, pytestconfig):
    if find_spec(peer) is None:
        pytest.skip(f"{peer} is not installed")
    first, second = ("mxdnn", peer) if mxdnn_first else (peer, "mxdnn")
    run(WORK[first] + WORK[second] + WORK[first] + ONE_OPENMP, pytestconfig.rootpath)


def test_numpy_is_the_only_package_imported(pytestconfig):
    script = """
import sys, numpy
before = set(sys.modules)
import mxdnn
print(*{name.split(".")[0] for name in sys.modules.keys() - before} - sys.stdlib_module_names)
"""
    names = run(script, pytestconfig.rootpath).split()
    assert {name for name in names if "cython" not in name} - {"numpy"} == {"mxdnn"}
