import importlib
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def example():
    """Imports a module of docs/examples/, where they find each other as scripts do."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "docs/examples")
        yield importlib.import_module


@pytest.fixture(scope="module")
def trained_weights(example):
    try:
        return example("resnet").trained_weights()
    except OSError as error:
        pytest.skip(f"Hugging Face is out of reach: {error}")
