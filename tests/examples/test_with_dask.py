import corpus
import pytest

import mxdnn

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


def test_two_workers_match_one_process_and_get_the_model_once(example, normal):
    def count_arrivals():  # a local function, since the workers cannot import this module
        unpickle, mxdnn.arrivals = mxdnn._unpickle_model, 0

        def counted(*state):
            mxdnn.arrivals += 1
            return unpickle(*state)

        mxdnn._unpickle_model = counted

    with_dask = example("with_dask")
    model, stack, image = with_dask.make_model(), normal(22, 3, 16, 16), normal(1, 3, 100, 90)
    with with_dask.local_cluster() as cluster, distributed.Client(cluster) as client:
        client.run(count_arrivals)
        client.register_plugin(with_dask.Resident("net", model))
        by_batch = with_dask.over_stack("net", da.from_array(stack, (4, -1, -1, -1))).compute()
        by_tile = with_dask.over_tiles("net", da.from_array(image, (1, -1, 32, 32))).compute()
        arrivals = client.run(lambda: mxdnn.arrivals)
    corpus.assert_close(by_batch, model(stack))
    corpus.assert_close(by_tile, model(image))
    assert list(arrivals.values()) == [1, 1]
