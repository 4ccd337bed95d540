import re
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import mxdnn

pytest.importorskip("sklearn")
pytest.importorskip("tqdm")


def test_the_script_reaches_97_percent(example, run_python):
    root = Path(mxdnn.__file__).parents[1]
    done = run_python(example("train_digits").__file__, PYTHONPATH=str(root))
    assert done.returncode == 0, done.stderr
    assert "100%" in done.stderr
    assert float(re.search(r"accuracy: ([\d.]+)%", done.stdout)[1]) >= 97


def pytorch_losses(script, params, steps):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    layers = torch.nn.functional
    params = {name: torch.tensor(a.to_numpy(), requires_grad=True) for name, a in params.items()}
    optimizer = torch.optim.SGD(params.values(), script.RATE, script.MOMENTUM)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / len(steps))
    for images, labels in steps:
        x = torch.tensor(images)
        for n in range(2):
            x = layers.conv2d(x, params[f"conv{n}"], padding=1)
            x = layers.batch_norm(x, None, None, params[f"gamma{n}"], params[f"beta{n}"], True)
            x = layers.max_pool2d(x.relu(), 2)
        logits = layers.linear(x.flatten(1), params["weight"], params["bias"])
        loss = layers.cross_entropy(logits, torch.tensor(labels))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        yield loss.item()


def test_the_first_ten_losses_match_pytorch(example, rng):
    script = example("train_digits")
    params, statistics = script.initial_state(rng)
    steps = script.batches(script.digits()[0], 10, rng)
    expected = list(islice(pytorch_losses(script, params, steps), 10))
    losses = list(islice(script.train(params, statistics, steps), 10))
    np.testing.assert_allclose(losses, expected, rtol=0, atol=1e-3)
