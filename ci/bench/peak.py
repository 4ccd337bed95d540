"""The machine's float32 peak, as measured."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

ATTEMPTS = 5


def flops_per_second(threads: int) -> float:
    """The best of a few runs of peak.c, with one copy for each thread."""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_suffix(".c"), Path(folder, "peak")
        flags = "-O3", "-march=native", "-ffp-contract=fast"
        compiler = shlex.split(os.environ.get("CC", "cc"))
        subprocess.run([*compiler, *flags, source, "-o", program], check=True)

        def attempt() -> float:
            copies = [subprocess.Popen(program, stdout=subprocess.PIPE) for _ in range(threads)]
            return sum(float(copy.communicate()[0]) for copy in copies)

        return max(attempt() for _ in range(ATTEMPTS))
