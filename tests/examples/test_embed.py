import numpy as np
import onnxruntime
import pytest


@pytest.fixture(scope="module")
def embed(example):
    return example("embed")


@pytest.fixture(scope="module")
def embedder(embed):
    try:
        return embed.Embedder()
    except OSError as error:
        pytest.skip(f"Hugging Face is out of reach: {error}")


def test_the_answer_comes_first(embed, embedder, monkeypatch, capsys):
    monkeypatch.setattr(embed, "Embedder", lambda: embedder)
    embed.main([])
    _, best, *others = capsys.readouterr().out.splitlines()
    assert "Profile the code" in best
    assert len(others) == 3


def test_onnx_runtime_gives_the_same_vectors(embed, embedder, monkeypatch):
    monkeypatch.setattr(embed, "onnxruntime", onnxruntime)
    sentences = [*embed.SENTENCES, ""]
    expected = embed.Embedder()(sentences)
    np.testing.assert_allclose(embedder(sentences), expected, atol=1e-5)
    np.testing.assert_allclose(embedder(sentences[:1]), expected[:1], atol=1e-5)
