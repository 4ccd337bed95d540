"""Operators, gradients and views at 10,000 to 2,000,000 elements, against NumPy.

A seed decides all of a case: its instruction set, its threads, its kernels, its job and its values.
"""

import functools
import itertools
import multiprocessing
import os
import pickle
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from unittest import mock

import numpy as np
from corpus import TOLERANCE
from large_draws import TYPES, LargeDraws, assert_none_wrong, assert_same, follow
from large_graphs import GRAPHS, loaded_and_expected
from random_calls import DIFFERENTIABLE, FAMILIES, on_fallback

import mxdnn

ISAS = "ALL", "AVX2"
THREADS = 1, 3, 16
ON_ONEDNN_EVERY = 5  # seeds, which then run without our own kernels
GRADIENT_TOLERANCE = 1e-4
SMOOTH = None, "sigmoid", "tanh", "softrelu", "gelu", "swish", "mish"


def assert_close(got, expected, tolerance=TOLERANCE, scale=1):
    """The corpus's measure of error. A sum is held to the `scale` that its terms give it."""
    got = np.asarray(got)
    if expected.dtype == np.int64:
        assert_same(got, np.asarray(expected))
        return
    expected = np.maximum(np.asarray(expected), np.finfo(np.float32).min)  # a maximum of no cells
    assert (got.shape, got.dtype) == (expected.shape, np.float32)
    magnitudes = np.abs(expected)
    scale = magnitudes.max(initial=scale, where=magnitudes < np.finfo(np.float32).max)
    close = np.abs(got - expected) <= tolerance * scale
    if not close.all():
        assert_none_wrong(~(close | (np.isnan(got) & np.isnan(expected))), got, expected)


def scale_of_sum(terms, total):
    """How large a sum of normal terms tends to be, though any one may come out near zero."""
    return (max(term.size for term in terms) / max(total.size, 1)) ** 0.5


def error_allowed(call, result):
    """The tolerance and the scale for a call's result."""
    if "sum" in (call.name, call.keywords.get("pool_type")):
        return TOLERANCE, scale_of_sum(call.arrays, result)
    if call.keywords.get("mode") == "linear":  # positions are float32, as docs/operators.md says
        x = call.arrays[0]
        return TOLERANCE + 2 * np.finfo(np.float32).eps * sum(x.shape[2:]), np.abs(x).max()
    return TOLERANCE, 1


@contextmanager
def writing_only(held):
    """Checks that nothing around the view changes."""
    expected = np.array(held.whole)
    yield
    got = np.array(held.whole)
    held.select(expected)[...] = held.select(got)
    assert_same(got, expected)


def operator(family, draws):
    """A call for a new array, into `out`, onto `out`, in place or compiled."""
    call = draws.call(family)
    expected = on_fallback(call)
    results, inputs = expected[: -len(call.arrays)], expected[-len(call.arrays) :]
    tolerance, scale = error_allowed(call, results[0])
    arrays = [draws.held(array).array for array in call.arrays]
    ways = ["new", "new", "write", "add"]
    if not call.keywords.get("training"):
        is_alike = (results[0].shape, results[0].dtype) == (inputs[0].shape, inputs[0].dtype)
        ways += ["compiled"] + ["inplace"] * is_alike
    draws.story.append(way := draws.pick(*ways))

    if way == "new":
        got = call.run(arrays)
    elif way == "compiled":
        got = mxdnn.compile(lambda x: tuple(call.run([x, *arrays[1:]])))(arrays[0])
    elif way == "inplace" and len(results) == 1:
        got = [arrays[0]]
        with_output(call, got, "inplace").run(arrays)
    else:
        starts = [
            draws.values(y.shape, y.dtype) if y.dtype == np.int64 else draws.normal(*y.shape)
            for y in results
        ]
        outs = [draws.held(start) for start in starts]
        got = [out.array for out in outs]
        with writing_only(outs[0]):
            with_output(call, got, "add" if way == "add" else "write").run(arrays)
        if way == "add":
            results = [np.asarray(result) + start for result, start in zip(results, starts)]
    for array, wanted in zip(got, results, strict=True):
        assert_close(array, wanted, tolerance, scale)
    if arrays[0] is not got[0]:
        assert_same(arrays[0], call.arrays[0])
    for array, wanted in zip(arrays[1:], inputs[1:], strict=True):  # training updates some
        assert_close(array, wanted)


def with_output(call, outs, req):
    out = outs if call.name in ("split", "topk") else outs[0]
    return call._replace(keywords=call.keywords | {"out": out, "req": req})


def gradient(family, draws):
    call = draws.call(family)
    if call.keywords.get("activation") not in SMOOTH:  # rounding decides the side of a kink
        call.keywords["activation"] = draws.pick(*SMOOTH)
        draws.story.append(f"but activation={call.keywords['activation']}")

    def function(*arrays):
        return call.run(arrays)

    with mxdnn.options(backend="numpy"):
        results, pullback = mxdnn.vjp(function, *(np.array(a, float) for a in call.arrays))
        seeds = [draws.normal(*result.shape) for result in results]
        expected = pullback(seeds)
    pullback = mxdnn.vjp(function, *(draws.held(array).array for array in call.arrays))[1]
    gradients = pullback([draws.held(dy).array for dy in seeds])
    for got, wanted in zip(gradients, expected, strict=True):
        assert_close(got, wanted, GRADIENT_TOLERANCE, scale_of_sum(seeds, wanted))


def view_steps(draws, values):
    steps = []
    for _ in range(draws.pick(1, 2, 3)):
        steps.append(draws.view_step(values.shape))
        values = follow(values, steps[-1:])
    draws.story.append(f"viewed by {steps}")
    return steps


def reading(draws):
    """A chain of views, and each way of copying its values out."""
    values = draws.values(draws.array_shape(), draws.pick(*TYPES))
    x, steps = mxdnn.asarray(draws.held(values).array), view_steps(draws, values)
    x, values = follow(x, steps), follow(values, steps)
    assert_same(x.to_numpy(), values)
    draws.story.append(dtype := np.dtype(draws.pick(*TYPES)))
    assert_same(x.astype(dtype), values.astype(dtype))
    draws.story.append(layout := mxdnn.asarray(draws.laid_out(values)).layout)
    assert_same(x.to_layout(layout), values)
    assert_same(draws.pick(x.copy, x.to_default, lambda: pickle.loads(pickle.dumps(x)))(), values)
    if values.ndim:
        rows = draws.rng.integers(len(values), size=min(len(values), 1000))
        assert_same(x[rows], values[rows])


def assignment(draws):
    """From an array of any type and layout, into a view of any other."""
    shape, dtype = draws.array_shape(), draws.pick(*TYPES)
    target = draws.held(draws.values(shape, dtype))
    y = mxdnn.asarray(target.array)
    draws.story.append(way := draws.pick(*["whole"] * 4, "copy_from", "broadcast", "mask"))
    source_shape = draws._broadcasting(shape) if way == "broadcast" else shape
    values = draws.values(source_shape, draws.pick(dtype, draws.pick(*TYPES)))
    x, expected = draws.held(values).array, np.broadcast_to(values.astype(dtype), shape)
    with writing_only(target):
        if way == "copy_from":
            y.copy_from(x.reshape(shape[::-1]))
        elif way == "mask":
            mask = draws.values(shape, np.bool_) & (draws.normal(*shape) > 0)
            expected = np.where(mask, expected, y.to_numpy())
            y[mask] = x[mask]
        else:
            y[...] = x
    assert_same(target.select(np.asarray(target.whole)), expected)


def update(draws):
    """Writes through a chain of views, from values that may overlap them."""
    values = draws.normal(*draws.array_shape())
    whole = mxdnn.asarray(draws.laid_out(values))
    draws.story.append(f"{whole.shape} {whole.layout}")
    steps = view_steps(draws, values)
    view, mirror = follow(whole, steps), follow(values, steps)
    draws.story.append(way := draws.pick("fill", "+=", "*=", "flip", "shift"))
    other = draws.normal(*mirror.shape)
    for array, operand in (view, draws.held(other).array), (mirror, other):
        if way == "+=":
            array += operand
        elif way == "*=":
            array *= operand
        elif way == "fill" or not array.ndim:
            array.fill(0.25)
        elif way == "flip":
            array[...] = array[..., ::-1]
        else:
            array[1:] = array[:-1].copy() if array is mirror else array[:-1]
    assert_same(view, mirror)
    assert_same(whole, values)


def joining(draws):
    """concat and split of any type, which must be exact."""
    call, dtype = draws.call("concat"), draws.pick(*TYPES)
    parts, axis = [draws.values(a.shape, dtype) for a in call.arrays], call.keywords["axis"]
    y = mxdnn.concat([draws.held(part).array for part in parts], axis)
    assert_same(y, np.concatenate(parts, axis))
    cuts = list(itertools.accumulate(part.shape[axis] for part in parts))[:-1]
    for piece, part in zip(mxdnn.split(y, cuts, axis), parts, strict=True):
        assert_same(piece, part)


def view_gradient(draws):
    values = draws.normal(*draws.array_shape())
    x, steps = draws.held(values).array, view_steps(draws, values)
    y, pullback = mxdnn.vjp(lambda x: follow(x, steps), x)
    assert_same(y, follow(values, steps))
    dy, expected = draws.normal(*y.shape), np.zeros(values.size, np.float32)
    expected[follow(np.arange(values.size).reshape(values.shape), steps)] = dy
    assert_same(pullback(draws.held(dy).array)[0], expected.reshape(values.shape))


def loaded(graph, draws):
    assert_close(*loaded_and_expected(graph, draws))


JOBS = [
    *(functools.partial(operator, family) for family in FAMILIES * 2),
    *(functools.partial(gradient, family) for family in DIFFERENTIABLE),
    *[reading, assignment, assignment, update, joining, view_gradient] * 4,
    *(functools.partial(loaded, graph) for graph in GRAPHS),
]
ROUND = len(ISAS) * len(THREADS) * len(JOBS)
"""So many seeds in a row run every job with every instruction set and thread count."""


def isa_of(seed):
    return ISAS[seed % len(ISAS)]


def run_case(seed):
    """Returns a report if the case fails."""
    position, threads = divmod(seed // len(ISAS), len(THREADS))
    draws = LargeDraws(seed)
    mxdnn.set_num_threads(THREADS[threads])
    warnings.simplefilter("ignore", mxdnn.FallbackWarning)
    with mxdnn.options(own_kernels=seed % ON_ONEDNN_EVERY > 0), mxdnn.profile() as ran:
        try:
            JOBS[position % len(JOBS)](draws)
        except Exception:
            kernels = list(dict.fromkeys(step.impl for step in ran.steps))
            story = [f"{THREADS[threads]} threads", *draws.story, kernels, traceback.format_exc()]
            return "\n".join(map(str, story))
    return None


@contextmanager
def worker(isa):
    """A process with a poisoned pool. oneDNN reads its instruction set only once."""
    variables = {"ONEDNN_MAX_CPU_ISA": isa, "_MXDNN_POISON": "1", "PYTHONFAULTHANDLER": "1"}
    variables |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}  # cores may be few
    spawn = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, variables), ProcessPoolExecutor(1, spawn) as process:
        yield process


def failures(seeds):
    """Runs the cases, and yields a report of each that fails or ends its process."""
    for isa in ISAS:
        pending = [seed for seed in reversed(seeds) if isa_of(seed) == isa]
        while pending:
            with worker(isa) as process:
                try:
                    while pending:
                        if report := process.submit(run_case, seed := pending.pop()).result():
                            yield f"{_replay(seed)}\n{report}"
                except BrokenProcessPool:
                    yield f"{_replay(seed)}\nThe process died.\n"


def _replay(seed):
    return f"ci/soak --large 1 --seed {seed}  # ONEDNN_MAX_CPU_ISA={isa_of(seed)}"
