"""Ten steps of a small transformer, against the losses that PyTorch 2.13 gave.

Run as a script, with PyTorch installed, it prints those.
"""

import numpy as np
import pytest

import mxdnn

WORDS, WIDTH, HEADS, BATCH, LENGTH, LAYERS = 20, 32, 4, 4, 12, 2
SETTINGS = {"AdamW": {"lr": 3e-3}, "SGD": {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}}
LOSSES = {
    "AdamW": [
        *(5.13971, 4.13191, 3.69095, 3.87031, 3.31827),
        *(3.66356, 2.93366, 2.83401, 2.54789, 2.74377),
    ],
    "SGD": [
        *(5.13971, 4.42973, 3.93482, 3.88945, 3.48794),
        *(3.29185, 2.69647, 2.47262, 2.16046, 1.90195),
    ],
}


def lesson():
    """RandomState's numbers are the same in every release of NumPy."""
    rng = np.random.RandomState(0)
    shapes = {"words": (WORDS, WIDTH), "places": (LENGTH, WIDTH)}
    for n in range(LAYERS):
        shapes |= {f"{name}{n}": (WIDTH, WIDTH) for name in ("q", "k", "v", "o", "up", "down")}
        shapes |= {f"{name}{n}": (WIDTH,) for name in ("gamma", "beta", "bias")}
    weights = {name: rng.normal(name.startswith("gamma"), 0.2, s) for name, s in shapes.items()}
    texts = (rng.randint(WORDS, size=(10, BATCH, 1)) + np.arange(LENGTH + 1)) % WORDS
    return {name: w.astype(np.float32) for name, w in weights.items()}, texts


def loss(p, text, embed, norm, attend, gelu, cross_entropy):
    x = embed(p["words"], text[:, :-1]) + p["places"]
    for n in range(LAYERS):
        h = norm(x, p[f"gamma{n}"], p[f"beta{n}"])
        h = attend(*((h @ p[f"{name}{n}"]).reshape(BATCH, LENGTH, HEADS, -1) for name in "qkv"))
        x = x + h.reshape(x.shape) @ p[f"o{n}"]
        x = x + gelu(norm(x, None, None) @ p[f"up{n}"] + p[f"bias{n}"]) @ p[f"down{n}"]
    logits = (x @ p["words"].T).reshape(-1, WORDS)
    return cross_entropy(logits, text[:, 1:].reshape(-1), label_smoothing=0.1)


def losses_in_mxdnn(kind):
    def attend(*qkv):
        y = mxdnn.attention(*(x.transpose(0, 2, 1, 3) for x in qkv), causal=True)
        return y.transpose(0, 2, 1, 3)

    layers = (
        *(lambda table, ids: mxdnn.take(table, ids, 0), mxdnn.layer_norm, attend),
        *(lambda x: mxdnn.activation(x, "gelu"), mxdnn.cross_entropy),
    )
    weights, texts = lesson()
    params = {name: mxdnn.array(w) for name, w in weights.items()}
    optimizer = getattr(mxdnn.optim, kind)(params, **SETTINGS[kind])
    for text in texts:
        value, gradients = mxdnn.value_and_grad(loss)(params, text, *layers)
        optimizer.step(gradients)
        yield float(value)


def losses_in_pytorch(kind):
    import torch
    from torch.nn import functional

    def attend(*qkv):
        heads = (x.transpose(1, 2) for x in qkv)
        return functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2)

    layers = (
        *(lambda table, ids: table[ids], lambda x, *a: functional.layer_norm(x, [WIDTH], *a)),
        *(attend, functional.gelu, functional.cross_entropy),
    )
    weights, texts = lesson()
    params = {name: torch.tensor(w, requires_grad=True) for name, w in weights.items()}
    optimizer = getattr(torch.optim, kind)(params.values(), **SETTINGS[kind])
    for text in texts:
        optimizer.zero_grad()
        value = loss(params, torch.tensor(text), *layers)
        value.backward()
        optimizer.step()
        yield round(value.item(), 5)


@pytest.mark.parametrize("kind", SETTINGS)
def test_ten_losses_match_pytorch(kind):
    np.testing.assert_allclose(list(losses_in_mxdnn(kind)), LOSSES[kind], rtol=0, atol=1e-4)


if __name__ == "__main__":
    print({kind: list(losses_in_pytorch(kind)) for kind in SETTINGS})
