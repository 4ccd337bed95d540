"""Parameter files in every encoding, whole and damaged."""

import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from checkpoints import params_bytes, record, shared, sizes

import mxdnn

MATRIX = np.float32([[0, 0, 0], [1, 0, 2], [0, 0, 0], [0, 3, 0]])
ROWS, STARTS, COLUMNS = np.int64([1, 3]), np.int64([0, 0, 2, 2, 3]), np.int64([0, 2, 1])


def sparse_record(storage, values, *indices, shape=MATRIX.shape):
    """With a stale length of 0 for the values, as MXNet sometimes writes."""
    head = struct.pack("<Ii", 0xF993FAC9, storage) + sizes((0, *values.shape[1:])) + sizes(shape)
    head += struct.pack("<3i", 1, 0, 0)
    head += b"".join(struct.pack("<i", 6) + sizes(index.shape) for index in indices)
    return head + b"".join(array.tobytes() for array in (values, *indices))


def every_encoding():
    records = [record(MATRIX, mark) for mark in (None, 0xF993FAC8, 0xF993FAC9, 0xF993FACA)]
    records.append(sparse_record(1, MATRIX[ROWS], ROWS))
    records.append(sparse_record(2, np.float32([1, 2, 3]), STARTS, COLUMNS))
    return params_bytes(records, [f"arg:{name}" for name in "abcdeé"])


def mxnet_2_archive():
    """MXNet 2 writes the word for a sparse format after a header that is not valid."""
    parts = {"arg:a": MATRIX, "aux:b": np.asfortranarray(MATRIX), "arg:c": MATRIX.astype(">f4")}
    parts |= {"r/data": MATRIX[ROWS], "r/indices": ROWS, "r/shape": np.int64(MATRIX.shape)}
    parts |= {"s/data": np.float32([1, 2, 3]), "s/indices": COLUMNS, "s/indptr": STARTS}
    np.savez(file := io.BytesIO(), **parts, **{"s/shape": np.int64(MATRIX.shape)})
    with zipfile.ZipFile(file, "a") as archive:
        header = b"\x93NUMPY\x01\x00\x12\x00{'descr': '|s3{'}\n"
        archive.writestr("r/format.npy", header + b"row_sparse")
        archive.writestr("s/format.npy", header + b"csr")
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(data):
        (path := tmp_path / "net-0000.params").write_bytes(data)
        return mxdnn.load_params(path)

    return read


@pytest.mark.parametrize(
    "name",
    [
        "legacy_ndarray.v0",
        *(f"{n}.params" for n in ("dtypes", "unnamed", "sparse", "numpy_shapes")),
    ],
)
def test_corpus(name):
    path = shared("params", name)
    arrays = mxdnn.load_params(path)
    with np.load(path.with_suffix(".npz")) as expected:
        assert isinstance(arrays, list) == ("0" in expected)
        if isinstance(arrays, list):
            arrays = {str(position): array for position, array in enumerate(arrays)}
        assert arrays.keys() == expected.keys()
        for key, array in arrays.items():
            np.testing.assert_array_equal(array, expected[key], strict=True)


@pytest.mark.parametrize(("data", "count"), [(every_encoding, 6), (mxnet_2_archive, 5)])
def test_every_encoding_gives_the_same_matrix(read, data, count):
    arrays = read(data())
    assert len(arrays) == count
    for array in arrays.values():
        np.testing.assert_array_equal(array, MATRIX, strict=True)
        assert array.flags.writeable


def test_files_without_names_give_lists(read):
    np.savez_compressed(file := io.BytesIO(), MATRIX, ROWS)
    for data in (file.getvalue(), params_bytes([record(MATRIX), record(ROWS)])):
        assert [array.tolist() for array in read(data)] == [MATRIX.tolist(), ROWS.tolist()]


def test_no_axes_is_a_scalar_only_with_numpy_shapes(read):
    absent = struct.pack("<Iii", 0xF993FAC9, 0, 0)
    nothing, scalar = read(params_bytes([absent, record(np.array(7, np.int32), 0xF993FACA)]))
    assert (nothing.size, scalar.shape, scalar.item()) == (0, (), 7)


def test_bfloat16_is_widened(read):
    head = struct.pack("<Ii", 0xF993FAC9, 0) + sizes((2,)) + struct.pack("<3i", 1, 0, 12)
    (array,) = read(params_bytes([head + struct.pack("<2H", 0x3FC0, 0xC000)]))
    np.testing.assert_array_equal(array, np.float32([1.5, -2]), strict=True)


@pytest.mark.parametrize("data", [every_encoding, mxnet_2_archive])
def test_cut_at_any_byte(read, data):
    whole = data()
    for length in range(0, len(whole), 1 + len(whole) // 1000):
        with pytest.raises(mxdnn.ModelError, match=r"net-0000\.params: .*(truncated|cut|empty)"):
            read(whole[:length])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (struct.pack("<3Q", 0x112, 0, 2**60), "truncated or damaged"),
        (params_bytes([struct.pack("<3I3i", 2, 2**20, 2**20, 1, 0, 0)]), "bytes should follow"),
        (params_bytes([struct.pack("<I", 2**31)]), "axes"),
        (params_bytes([record(MATRIX)], ["a", "b"]), "1 arrays but 2 names"),
        (params_bytes([sparse_record(1, MATRIX[ROWS], ROWS, shape=(2**40, 3))]), "over the limit"),
        (params_bytes([sparse_record(1, MATRIX[ROWS], ROWS + 1)]), "index outside"),
        (params_bytes([sparse_record(2, MATRIX[1], STARTS[::-1], COLUMNS)]), "do not fit"),
        (b'{"nodes": []}', "it is an MXNet symbol"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_false_sizes_allocate_nothing(read, data, cause):
    tracemalloc.start()
    try:
        with pytest.raises(mxdnn.ModelError, match=cause):
            read(data)
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


def test_objects_are_never_unpickled(read):
    np.savez(file := io.BytesIO(), weight=np.array([print], object))
    with pytest.raises(mxdnn.ModelError, match="holds object"):
        read(file.getvalue())


@pytest.mark.parametrize("data", [every_encoding, mxnet_2_archive])
def test_mutations_load_or_are_refused(read, rng, data):
    whole, refusals = data(), 0
    for _ in range(400):
        mutant = bytearray(whole)
        for position in rng.integers(len(whole), size=rng.integers(1, 4)):
            mutant[position] = rng.choice([0, 1, 0x7F, 0xFF, rng.integers(256)])
        try:
            read(mutant)
        except mxdnn.ModelError:
            refusals += 1
    assert 50 < refusals < 400
