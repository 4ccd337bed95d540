"""Non-maximum suppression and pooling over regions, against ONNX Runtime and by hand."""

import pickle

import numpy as np
import onnx
import pytest
from onnx import helper

import mxdnn
from mxdnn._ops.nms import nms
from mxdnn._ops.roi import roi_align

onnxruntime = pytest.importorskip("onnxruntime")
BACKENDS = ("onednn", "numpy")


def random_boxes(rng, *shape, side=40):
    """Some are flipped, some are empty, and many have whole numbers, which make ties."""
    corners = rng.uniform(-5, side, (*shape, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(-2, side / 2, (*shape, 2))], -1)
    return np.where(rng.random((*shape, 1)) < 0.5, boxes.round(), boxes).astype(np.float32)


def peer(path, arrays):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {x.name: a for x, a in zip(session.get_inputs(), arrays)})[0]


@pytest.fixture
def agrees(tmp_path):
    """One node gives ONNX Runtime's answer on both paths, after a pickle, and after saving."""

    def agrees(kind, opset, arrays, **attributes):
        inputs = [
            helper.make_tensor_value_info(
                f"x{n}", helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
            )
            for n, x in enumerate(arrays)
        ]
        node = helper.make_node(kind, [x.name for x in inputs], ["y"], **attributes)
        graph = helper.make_graph([node], "g", inputs, [helper.make_empty_tensor_value_info("y")])
        opsets, path = [helper.make_opsetid("", opset)], tmp_path / "node.onnx"
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        expected, model = peer(path, arrays), mxdnn.load(path)
        results = [pickle.loads(pickle.dumps(model))(*arrays)]
        for backend in BACKENDS:
            with mxdnn.options(backend=backend):
                results.append(model(*arrays))
        model.save(tmp_path / "saved.onnx")
        for got in (*results, peer(tmp_path / "saved.onnx", arrays)):
            np.testing.assert_allclose(np.asarray(got), expected, atol=2e-5, strict=True)

    return agrees


@pytest.mark.parametrize("seed", range(12))
def test_non_max_suppression(agrees, seed):
    rng = np.random.default_rng(seed)
    images, classes, count = rng.integers(1, 4), rng.integers(1, 5), rng.integers(1, 300)
    scores = rng.integers(-9, 30, (images, classes, count)).astype(np.float32) / 30
    scores[..., 0] = -np.inf
    limit, iou = rng.choice([-1, 3, 17, 2**63 - 1]), rng.choice([0, 0.25, 0.5, 1])
    settings = [np.int64([limit]), np.float32([iou]), np.float32([0.2])][: 3 - seed % 3]
    arrays = [random_boxes(rng, images, count), scores, *settings]
    agrees("NonMaxSuppression", 10 + seed % 2, arrays, center_point_box=seed // 6)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 1, 3])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(agrees, mode, ratio, opset):
    rng = np.random.default_rng([ratio, opset])
    x = rng.standard_normal((2, rng.choice([3, 32, 75]), 13, 17), np.float32)
    boxes = np.sort(random_boxes(rng, 9).reshape(-1, 2, 2), 1).reshape(-1, 4)
    boxes[0] = -90, -70, 120, 100
    sizes = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5}
    arrays = [x, boxes, rng.integers(0, 2, 9)]
    agrees("RoiAlign", opset, arrays, mode=mode, sampling_ratio=ratio, **sizes)


@pytest.mark.parametrize("channels", [1, 32, 45])
def test_max_roi_pool(agrees, channels):
    rng = np.random.default_rng(channels)
    x = rng.standard_normal((2, channels, 13, 17), np.float32)
    rois = np.insert(random_boxes(rng, 40), 0, rng.integers(0, 2, 40), 1)
    agrees("MaxRoiPool", 13, [x, rois], pooled_shape=(7, 3), spatial_scale=0.5)


def test_regions_at_a_real_size(tmp_path):
    rng = np.random.default_rng(0)
    x, boxes = rng.standard_normal((1, 257, 38, 51), np.float32), random_boxes(rng, 101, side=800)
    model = mxdnn.compile(lambda x, boxes: roi_align(x, boxes, size=7, spatial_scale=1 / 16))
    got = model(x, boxes)
    model.save(tmp_path / "saved.onnx")
    np.testing.assert_allclose(got, peer(tmp_path / "saved.onnx", [x, boxes]), atol=5e-5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_roi_align_of_a_ramp_gives_the_centres_of_its_bins(backend):
    x = np.arange(8, dtype=np.float32) + np.float32([0, 100]).reshape(2, 1, 1, 1) + np.zeros((8, 1))
    x, out = x.astype(np.float32), np.full((2, 1, 1, 2), np.nan, np.float32)
    with mxdnn.options(backend=backend):
        roi_align(x, np.float32([[1, 2, 2, 6, 6], [0, 1, 1, 3, 3]]), size=(1, 2), out=out)
        shifted = roi_align(x[:1], np.float32([[2, 2, 6, 6]]), size=(1, 2), aligned=True)
    assert out.reshape(2, 2).tolist() == [[103, 105], [1.5, 2.5]]
    assert np.asarray(shifted).ravel().tolist() == [2.5, 4.5]


@pytest.mark.parametrize("backend", BACKENDS)
def test_boxes_of_any_size_end_at_once(backend):
    ends = np.float32([1e4, 1e9, 3e38, np.inf, np.nan])
    boxes = np.stack([-ends, -ends, ends, ends], 1)
    with mxdnn.options(backend=backend):
        y = np.asarray(roi_align(np.ones((1, 1, 9, 9), np.float32), boxes, size=1)).ravel()
    np.testing.assert_allclose(y, [100 / 2e4**2, 0, 0, 0, 0], rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("image", [-1, 2])
def test_a_box_in_no_image_is_an_error(backend, image):
    x, boxes = np.ones((2, 1, 4, 4), np.float32), np.float32([[0, 0, 2, 2]])
    with mxdnn.options(backend=backend), pytest.raises(IndexError, match=f"image {image}, but"):
        roi_align(x, boxes, size=2, batch_indices=[image])


BOXES = np.float32([[0, 0, 10, 10], [0, 0, 10, 5], [1, 0, 11, 10], [20, 20, 30, 30]])
SCORES = np.float32([0.8, 0.7, 0.9, 0.1])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"iou_threshold": 0.5}, [2, 1, 3]),
        ({"iou_threshold": 0.4}, [2, 3]),
        ({"iou_threshold": 0.5, "score_threshold": 0.1}, [2, 1]),
        ({"iou_threshold": 0.9, "limit": 2}, [2, 0]),
        ({"iou_threshold": 0.9, "limit": 0}, []),
        ({"iou_threshold": 0.5, "classes": [7, 7, -3, 7]}, [2, 0, 1, 3]),
        ({"iou_threshold": 0.49, "classes": [7, 7, -3, 7]}, [2, 0, 3]),
    ],
)
def test_nms_by_hand(backend, options, expected):
    with mxdnn.options(backend=backend):
        kept = nms(BOXES, SCORES, **options)
    assert (kept.dtype, np.asarray(kept).tolist()) == (np.int64, expected)


def test_nms_of_nothing():
    assert nms(BOXES[:0], SCORES[:0], iou_threshold=0.5).shape == (0,)


@pytest.mark.parametrize("limit", [None, 40])
def test_nms_by_class_compiles_and_saves(tmp_path, limit):
    def detect(boxes, scores, classes):
        return nms(boxes, scores, iou_threshold=0.3, classes=classes, limit=limit)

    rng, model = np.random.default_rng(0), mxdnn.compile(detect)
    for count in (3001, 9):
        arrays = random_boxes(rng, count), rng.random(count, np.float32), rng.integers(0, 9, count)
        got = np.asarray(model(*arrays))
        if count > 9:
            model.save(tmp_path / "saved.onnx")
        np.testing.assert_array_equal(got, peer(tmp_path / "saved.onnx", arrays), strict=True)
        with mxdnn.options(backend="numpy"):
            np.testing.assert_array_equal(got, detect(*arrays))


def crops(x, boxes, scores):
    kept = mxdnn.take(boxes, nms(boxes, scores, iou_threshold=0.4), 0)
    return roi_align(x, kept, size=2).reshape(-1, 4)


def test_a_pickle_of_a_compiled_detector_takes_other_sizes():
    x, model = np.arange(1600, dtype=np.float32).reshape(1, 1, 40, 40), mxdnn.compile(crops)
    model(x, BOXES, SCORES)
    got = pickle.loads(pickle.dumps(model))(x, BOXES[1:], SCORES[1:])
    np.testing.assert_array_equal(got, crops(x, BOXES[1:], SCORES[1:]))


def test_variables():
    arrays = {"x": np.ones((1, 1, 40, 40), np.float32), "boxes": BOXES, "scores": SCORES}
    (y,) = crops(*map(mxdnn.variable, arrays)).bind(arrays).forward()
    np.testing.assert_allclose(y, np.ones((2, 4)), 1e-6)


@pytest.mark.parametrize(
    ("attempt", "mention"),
    [
        (lambda: nms(BOXES, SCORES, iou_threshold=1.5), "nms: iou_threshold=1.5"),
        (lambda: nms(BOXES[:, :3], SCORES, iou_threshold=0.5), r"nms: boxes has shape \(4, 3\)"),
        (lambda: nms(BOXES, SCORES[1:], iou_threshold=0.5), "nms: scores .* one for each box"),
        (lambda: nms(BOXES, SCORES, iou_threshold=0.5, classes=SCORES), "expected integers"),
        (lambda: roi_align(np.ones((2, 1, 4, 4)), BOXES, size=2), "need batch_indices"),
        (lambda: roi_align(np.ones((1, 4, 4)), BOXES, size=2), "roi_align: x has shape"),
        (lambda: roi_align(np.ones((1, 1, 4, 4)), BOXES, size=0), "size=0"),
        (lambda: roi_align(np.ones((1, 1, 4, 4)), BOXES, size=1, sampling_ratio=999), "at most"),
    ],
)
def test_bad_arguments(attempt, mention):
    with pytest.raises(ValueError, match=mention):
        attempt()
