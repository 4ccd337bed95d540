"""The first rounds of the large cases. `ci/soak` runs many more."""

import inspect
import math

import large_cases
import large_graphs
import numpy as np
import pytest
from large_draws import LargeDraws
from random_calls import FAMILIES, TRAINING, assert_all_close, on_fallback

import mxdnn

SEEDS = range(2 * large_cases.ROUND)


@pytest.mark.parametrize("isa", large_cases.ISAS)
def test_large_cases_match_numpy(isa):
    reports = list(large_cases.failures([s for s in SEEDS if large_cases.isa_of(s) == isa]))
    assert not reports, "\n".join(reports)


@pytest.mark.parametrize(
    ("graph", "kernel"),
    [
        (large_graphs.wide_convolution, "winograd"),
        (large_graphs.inverted_residual, "gemm+depthwise+gemm"),
    ],
)
def test_the_kernels_that_only_large_layers_get_are_reached(graph, kernel):
    with mxdnn.profile() as ran:
        for seed in range(6):
            large_cases.loaded(graph, LargeDraws(seed))
    assert any(kernel in step.impl for step in ran.steps)


def test_cases_run_with_a_poisoned_pool():
    with large_cases.worker("ALL") as process:
        assert np.isnan(process.submit(mxdnn.empty, 10_007).result().to_numpy()).all()


def test_every_public_operator_is_drawn():
    functions = [item for name in mxdnn.__all__ if inspect.isfunction(item := getattr(mxdnn, name))]
    operators = {f.__name__ for f in functions if "req" in inspect.signature(f).parameters}
    draws = LargeDraws(0)
    draws.size = lambda: 100
    assert {getattr(draws, family)().name for family in [*FAMILIES, *TRAINING] * 50} == operators


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("family", TRAINING)
def test_the_operators_for_training_match_numpy(family, seed):
    call = getattr(LargeDraws(seed), family)()
    assert_all_close([*call.run(call.arrays), *call.arrays], on_fallback(call))


def test_a_seed_repeats_its_draws():
    first, second = LargeDraws(5), LargeDraws(5)
    for family in FAMILIES:
        a, b = (draws.held(draws.call(family).arrays[0]).whole for draws in (first, second))
        assert np.array_equal(a, b)
    assert first.story == second.story


def test_shapes_span_the_sizes():
    draws = LargeDraws(0)
    sizes = [math.prod(draws.array_shape()) for _ in range(300)]
    assert 10_000 <= min(sizes) < 11_000
    assert 1_500_000 < max(sizes) <= 2_000_000
