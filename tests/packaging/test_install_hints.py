"""mxdnn is not on PyPI, so pip would not find it by name, or would find a stranger's package."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
BY_NAME = re.compile(r"""mxdnn\[|pip install (-\S+ )*["']?mxdnn(?![\w/-])""")


def test_no_page_or_message_installs_mxdnn_by_name():
    patterns = "*.md", "docs/**/*.md", "docs/**/*.py", "mxdnn/**/*.py", "mxdnn/**/*.pyx"
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    assert ROOT / "README.md" in files
    assert not [file for file in files if BY_NAME.search(file.read_text(encoding="utf-8"))]
