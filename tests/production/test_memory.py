import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import corpus
import numpy as np
import pytest
from processes import MB, UNDER_ASAN, Network, normal, resident, status

import mxdnn
from mxdnn._ir.dispatch import PLAN_LIMIT
from mxdnn._native.buffer import held_bytes

unsanitized = pytest.mark.skipif(UNDER_ASAN, reason="ASan has an allocator of its own")


def convolve_at_many_widths():
    """oneDNN generates code for each."""
    weight, pixels = mxdnn.array(normal(16, 16, 1, 3)), normal(16 * 3010)
    start, levels = resident(), []
    # A wider convolution has a larger plan, so in rising order a full cache would still grow.
    for width in np.random.default_rng(0).permutation(range(3, 3003)):
        with mxdnn.options(own_kernels=False):
            mxdnn.convolution(pixels[: 16 * width].reshape(1, 16, 1, width), weight)
        levels.append(resident() - start)
    full, last = max(levels[: PLAN_LIMIT * 3 // 2]), max(levels)
    print(f"{full / MB:.0f} MB when the caches were full, at most {last / MB:.0f} MB")
    assert last < 1.15 * full
    assert held_bytes()[1] < 10 * weight.nbytes
    mxdnn.clear_caches()
    print(f"{(resident() - start) / MB:.0f} MB when cleared")
    assert resident() - start < 0.15 * full


@unsanitized
def test_memory_levels_off_over_3000_widths_and_is_given_back(alone):
    alone(convolve_at_many_widths)


def convolve_on_many_threads():
    network, x = Network(channels=32), normal(1, 32, 64, 64)
    model, levels, threads = mxdnn.compile(network), [], status("Threads")
    for _ in range(50):
        batch = [threading.Thread(target=work, args=[x]) for work in [model, network] * 2]
        for thread in batch:
            thread.start()
        for thread in batch:
            thread.join()
        levels.append(resident())
    assert levels[-1] - levels[9] < 10 * MB
    assert status("Threads") <= threads + 8  # the last workers may still be on their way out


@unsanitized
def test_memory_levels_off_over_200_threads(alone):
    alone(convolve_on_many_threads, OMP_NUM_THREADS="2")


def fill_and_clear():
    network, x = Network(channels=256, depth=8), normal(1, 256, 64, 64)
    model = mxdnn.compile(network)
    model(x[..., :4, :4])
    mxdnn.clear_caches()
    start = resident()
    for side in (16, 40, 64):
        model(x[..., :side, :side])
    assert resident() - start > 30 * MB
    mxdnn.clear_caches()
    assert held_bytes() == (0, 0)
    assert resident() - start < 4 * MB
    corpus.assert_close(model(x[..., :4, :4]), network.expected(x[..., :4, :4]))


@unsanitized
def test_a_live_model_gives_back_all_but_its_parameters(alone):
    alone(fill_and_clear)


def fall_back_on_a_thread():
    x = np.ones(2 << 20, np.float64)

    def growth():
        mxdnn.tanh(x[:8])
        start = resident()
        for _ in range(2):  # once glibc has freed a large block, it puts the next on the heap
            mxdnn.tanh(x)
        mxdnn.clear_caches()
        return resident() - start

    with ThreadPoolExecutor() as threads:
        assert threads.submit(growth).result() < 4 * MB


@unsanitized
def test_the_fallbacks_temporaries_are_given_back(alone):
    alone(fall_back_on_a_thread)


def test_a_dead_model_leaves_no_packed_weights():
    mxdnn.clear_caches()
    model = mxdnn.compile(Network())
    model(normal(1, 16, 8, 8))
    assert held_bytes()[1] > 0
    del model
    assert held_bytes()[1] == 0


def test_the_pool_keeps_at_most_512_mb():
    arrays = [mxdnn.empty(size * MB, "uint8") for size in range(100, 200, 10)]
    arrays.clear()
    assert 256 * MB < held_bytes()[0] <= 512 * MB
    mxdnn.clear_caches()


@pytest.mark.parametrize(
    "call",
    [
        lambda: mxdnn.empty(2**55),
        lambda: mxdnn.add(np.zeros((2**25, 1), "f"), np.zeros((1, 2**25), "f")),
        lambda: mxdnn.compile(lambda a: mxdnn.sum(mxdnn.relu(a + a.transpose()), 0))(
            np.zeros((2**25, 1), "f")
        ),
    ],
    ids=["array", "result", "arena"],
)
def test_an_impossible_allocation_raises_and_harms_nothing(call):
    with pytest.raises(MemoryError):
        call()
    network, x = Network(), normal(1, 16, 8, 8)
    corpus.assert_close(network(x), network.expected(x))


def run_as_the_limit_rises():
    """At each limit something else fails first: buffers, kernels, or the stacks of threads."""
    network, x = Network(), normal(2, 16, 128, 128)
    model, expected = mxdnn.compile(network), network.expected(x)
    unlimited, outcomes = resource.getrlimit(resource.RLIMIT_AS), []
    for spare in [*range(0, 12), *range(12, 150, 6)]:
        mxdnn.clear_caches()
        resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + spare * MB, unlimited[1]))
        try:
            results = model(x), network(x)
        except MemoryError:
            results = ()
        resource.setrlimit(resource.RLIMIT_AS, unlimited)
        for y in results:
            corpus.assert_close(y, expected)
        outcomes.append(bool(results))
    assert not outcomes[0]
    assert outcomes[-1]


@unsanitized
def test_running_out_of_address_space_raises_and_harms_nothing(alone):
    alone(run_as_the_limit_rises, OMP_NUM_THREADS="2")
