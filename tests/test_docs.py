"""Runs each page's `python` blocks, in order and in one namespace. A `py` block is only shown."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    module, text = ModuleType("page"), page.read_text()
    monkeypatch.setitem(sys.modules, module.__name__, module)  # for pickle and dataclasses
    monkeypatch.chdir(tmp_path)
    for block in BLOCK.finditer(text):
        # Blank lines in front make a traceback point into the page.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, page, "exec"), vars(module))
