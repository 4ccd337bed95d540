"""oneDNN reads its environment once, so these run in a process of their own."""

from pathlib import Path

HERE = Path(__file__).parent

PRECISION = """
import numpy as np, mxdnn
x, w = np.full((8, 32, 8, 8), 1 + 2**-12, "f"), np.ones((32, 32, 1, 1), "f")
fours = np.full((8, 8), 4, "f")
for y in mxdnn.convolution(x, w), mxdnn.deconvolution(x, w), mxdnn.matmul(x, fours):
    print(float(y.min()))
"""


def test_corpus_and_random_calls_with_avx2(run_python):
    """There oneDNN has other kernels, and prefers other layouts."""
    tests = [HERE / "test_corpus.py", HERE / "test_differential.py"]
    options = ["-q", "-p", "no:cacheprovider", "-k", "not checked and not fallback"]
    done = run_python("-m", "pytest", *options, *tests, ONEDNN_MAX_CPU_ISA="AVX2")
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr


def test_float32_stays_float32(run_python):
    done = run_python("-c", PRECISION, ONEDNN_DEFAULT_FPMATH_MODE="BF16")
    assert done.stdout.split() == [str(32 + 2**-7)] * 3, done.stderr
