"""mxdnn.ort beside ONNX Runtime: the same calls give the same results or the same exceptions."""

import os
import pickle
import queue
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_graphs import build

import mxdnn
import mxdnn.ort
from mxdnn._native.cpu_info import CPU
from mxdnn._runtime.runner import Runner

X = np.float32([[1, -2], [3, 4]])
FEED = {"x": X, "i": np.int32([5, 6, 7]), "flag": np.array(True), "half": np.float16([1, 2])}
GRAPH = """
(float[N, 2] x, int32[?] i, float[2] w, bool flag, float16[2] half)
=> (float[N, 2] y, int32[K] j, float[] z, float[A, B] same, bool other, float16[2] h, float[2] c)
{ y = Add(x, w)  j = Neg(i)  z = Relu(x)  same = Identity(x)  other = Not(flag)  h = Neg(half)
  c = Identity(k) }
"""


def example():
    model = build(GRAPH, w=np.float32([10, 20]), k=np.float32([8, 9]))
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 3
    model.doc_string, model.graph.doc_string = "of the model", "of the graph"
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    onnx.helper.set_model_props(model, {"characters": "a\nß"})
    return model


def open_session(runtime, model=None, configure=lambda options: None):
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    configure(options)
    return runtime.InferenceSession((model or example()).SerializeToString(), options)


def plain(value):
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, value.tolist(), value.flags.c_contiguous
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return (value.name, value.type, value.shape) if type(value).__name__.endswith("Arg") else value


def assert_alike(use, *, raises=None):
    """`use` takes the runtime's module."""
    if raises is None:
        assert plain(use(mxdnn.ort)) == plain(use(onnxruntime))
        return
    for runtime in onnxruntime, mxdnn.ort:
        kind = getattr(runtime.capi.onnxruntime_pybind11_state, str(raises), raises)
        with pytest.raises(kind):
            use(runtime)


@pytest.mark.parametrize("names", [None, [], ["j"], ("z", "y"), ["y", "y"], ["c"], ["h", "other"]])
def test_the_outputs_asked_for(names):
    assert_alike(lambda runtime: open_session(runtime).run(names, FEED))


@pytest.mark.parametrize(
    "changes",
    [
        {"x": [[1, 2.5]]},
        {"x": [X[0], X[1].astype(float)]},
        {"x": X.T},
        {"x": X[:0]},
        {"i": [1.5, 2]},
        {"i": []},
        {"flag": np.array([True, False])},
        {"w": np.float32([-1, -2])},
    ],
    ids=repr,
)
def test_inputs_that_are_taken(changes):
    assert_alike(lambda runtime: open_session(runtime).run(None, FEED | changes))


@pytest.mark.parametrize(
    ("names", "changes", "raises"),
    [
        (None, {"x": X.astype(float)}, "InvalidArgument"),
        (None, {"i": np.int64([1])}, "InvalidArgument"),
        (None, {"half": np.float32([1, 2])}, "InvalidArgument"),
        (None, {"i": np.array(["a"])}, "InvalidArgument"),
        (None, {"x": X[0]}, "InvalidArgument"),
        (None, {"x": X[:, :1]}, "InvalidArgument"),
        (None, {"w": X}, "InvalidArgument"),
        (None, {"k": X[0]}, "InvalidArgument"),
        (None, {"unknown": X}, "InvalidArgument"),
        (["unknown"], {}, "InvalidArgument"),
        ("y", {}, TypeError),
        (None, {"i": ["a"]}, RuntimeError),
        (None, {"flag": True}, RuntimeError),
    ],
)
def test_calls_that_are_refused(names, changes, raises):
    assert_alike(lambda runtime: open_session(runtime).run(names, FEED | changes), raises=raises)


def test_every_input_is_required_whatever_is_asked_for():
    assert_alike(lambda runtime: open_session(runtime).run(["y"], {"x": X}), raises=ValueError)


@pytest.mark.parametrize(
    ("node", "raises"), [("Add(x, x2)", "Fail"), ("Gather(x, i)", "InvalidArgument")]
)
def test_an_operator_that_fails(node, raises):
    model = build(f"(float[N] x, float[M] x2, int64[1] i) => (float[K] y) {{ y = {node} }}")
    feed = {"x": X[0], "x2": np.ones(3, "float32"), "i": np.array([5])}
    assert_alike(lambda runtime: open_session(runtime, model).run(None, feed), raises=raises)


@pytest.mark.parametrize(
    ("source", "raises"),
    [
        ("absent.onnx", "NoSuchFile"),
        (__file__, "InvalidProtobuf"),
        (b"junk", "InvalidProtobuf"),
        (example().SerializeToString()[:100], "InvalidProtobuf"),
        (3, TypeError),
    ],
    ids=["absent", "text", "junk", "cut", "number"],
)
def test_what_is_no_model(source, raises):
    assert_alike(lambda runtime: runtime.InferenceSession(source), raises=raises)


def test_errors_name_their_status_and_survive_pickling():
    with pytest.raises(mxdnn.Error, match=r"(?s)9 : NOT_IMPLEMENTED : .*acme\.Odd") as caught:
        open_session(mxdnn.ort, build("(float[2] x) => (float[2] y) { y = acme.Odd(x) }"))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (caught.type, str(caught.value))


@pytest.mark.parametrize(
    "configure",
    [
        lambda options: None,
        lambda options: options.add_free_dimension_override_by_name("N", 7),
        lambda options: options.add_free_dimension_override_by_denotation("data_batch", 7),
    ],
)
def test_inputs_and_outputs_are_described(configure):
    ports = "(float[N, 2] x, int32[?, 0] i, float[2] w) => (float[A, B] y, float[] z)"
    model = build(ports + "{ y = Add(x, w)  z = Relu(x) }", w=X[0])
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"

    def describe(runtime):
        session = open_session(runtime, model, configure)
        return session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()

    assert_alike(describe)


def test_an_inner_value_that_is_made_an_output_needs_no_type():
    model = build("(float[N, 2] x) => (float[N, 2] y) { p = Less(x, x)  y = Where(p, x, x) }")
    model.graph.output.add(name="p")

    def use(runtime):
        session = open_session(runtime, model)
        return session.get_outputs(), session.run(None, {"x": X})

    assert_alike(use)


def test_an_axis_that_the_options_fix_is_enforced():
    def fix(options):
        options.add_free_dimension_override_by_name("N", 7)

    assert_alike(lambda r: open_session(r, None, fix).run(None, FEED), raises="InvalidArgument")


def test_metadata():
    def describe(runtime):
        metadata = open_session(runtime).get_modelmeta()
        return {name: getattr(metadata, name) for name in dir(metadata) if name[0] != "_"}

    assert_alike(describe)


def test_old_files_have_no_initializers_to_override():
    model = build("(float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }", 9, w=X[0])
    model.ir_version = 3
    feed = {"x": X[0], "w": X[1]}
    assert_alike(lambda r: open_session(r, model).run(None, feed), raises="InvalidArgument")


def test_an_override_may_decide_a_shape_and_needs_no_file(tmp_path):
    graph = "(float[2, 2] x, int64[2] s) => (float[A, B] y) { p = MatMul(x, w)  y = Reshape(p, s) }"
    onnx.save(build(graph, s=np.int64([1, 4]), w=X), path := tmp_path / "model.onnx")
    session = mxdnn.ort.InferenceSession(path)
    path.unlink()
    for shape in (4, 1), (2, 2):
        (y,) = session.run(None, {"x": X, "s": np.int64(shape)})
        np.testing.assert_array_equal(y, (X @ X).reshape(shape), strict=True)
    assert session.run(None, {"x": X})[0].shape == (1, 4)


def test_initializers_from_the_options():
    def use(runtime):
        value = runtime.OrtValue.ortvalue_from_numpy(X[1])
        session = open_session(runtime, None, lambda options: options.add_initializer("w", value))
        return session.run(["y"], FEED)

    assert_alike(use)


def test_only_what_is_asked_for_is_computed():
    model = build("(float[2, 2] x) => (float[2, 2] y, float[2, 2] z) { y = Relu(x)  z = Tanh(x) }")
    session = open_session(mxdnn.ort, model)
    for names, has_tanh in (["y"], False), (["z"], True):
        with mxdnn.profile() as profile:
            session.run(names, {"x": X})
        assert any(step.node == "z" for step in profile.steps) == has_tanh


def test_results_belong_to_the_caller():
    session, feed = open_session(mxdnn.ort), {name: x.copy() for name, x in FEED.items()}
    first = session.run(None, feed)
    expected = plain(first)
    session.run(None, feed | {"x": -X})
    assert plain(first) == expected
    for result in first:
        result[...] = 0
    assert plain(session.run(None, feed)) == expected


def test_results_are_in_c_order_whatever_the_kernels_layout(normal):
    graph = "(float[1, 16, 5, 5] x) => (float[1, 32, 3, 3] y) { y = Conv(x, w) }"
    model, feed = build(graph, w=normal(32, 16, 3, 3)), {"x": normal(1, 16, 5, 5)}
    (ours,), (theirs,) = (open_session(r, model).run(None, feed) for r in (mxdnn.ort, onnxruntime))
    assert type(ours) is np.ndarray
    assert ours.flags.c_contiguous
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_threads_share_a_session():
    session = open_session(mxdnn.ort)

    def call(number):
        x, w = np.full((1 + number % 5, 2), number, "float32"), np.float32([number % 2] * 2)
        feed = FEED | {"x": x} | ({"w": w} if number % 2 else {})
        y = session.run(["y", "z"][: 1 + number % 3] if number % 7 else None, feed)[0]
        np.testing.assert_array_equal(y, x + (w if number % 2 else [10, 20]))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(120)))


def test_the_thread_count_holds_for_its_session_alone(monkeypatch):
    counts, run, usual = [], Runner.run, mxdnn.get_num_threads()

    def counting(*arguments):
        with ThreadPoolExecutor(1) as pool:
            counts.append((mxdnn.get_num_threads(), pool.submit(mxdnn.get_num_threads).result()))
        return run(*arguments)

    def limited(count):
        return open_session(mxdnn.ort, None, lambda o: setattr(o, "intra_op_num_threads", count))

    monkeypatch.setattr(Runner, "run", counting)
    mxdnn.set_num_threads(3)
    try:
        for count in 1, 0, 10**6:
            limited(count).run(None, FEED)
        assert mxdnn.get_num_threads() == 3
    finally:
        mxdnn.set_num_threads(usual)
    assert counts == [(1, 3), (3, 3), (len(os.sched_getaffinity(0)), 3)]


@pytest.mark.filterwarnings("ignore:.*16:mxdnn.FallbackWarning")
@pytest.mark.parametrize(
    ("precision", "is_available"),
    [("int16", CPU.int16_is_faster), ("bfloat16", CPU.multiplies_bfloat16)],
)
def test_precision(precision, is_available, monkeypatch, normal):
    graph = "(float[1, 128, 8, 8] x) => (float[1, 128, 8, 8] y) { y = Conv(x, w) }"
    model, x = build(graph, w=normal(128, 128, 1, 1)), normal(1, 128, 8, 8)
    exact, rounded = (mxdnn.load(model, precision=p)(x) for p in ("float32", precision))
    assert np.array_equal(exact, rounded) != is_available

    def run(*entry):
        configure = [lambda o: o.add_session_config_entry("mxdnn.precision", *entry)] * len(entry)
        return open_session(mxdnn.ort, model, *configure).run(None, {"x": x})[0]

    np.testing.assert_array_equal(run(), exact)
    np.testing.assert_array_equal(run(precision), rounded)
    monkeypatch.setenv("MXDNN_PRECISION", precision)
    np.testing.assert_array_equal(run(), rounded)
    np.testing.assert_array_equal(run("float32"), exact)
    with pytest.raises(mxdnn.ort.capi._pybind_state.InvalidArgument, match="precision='half'"):
        run("half")


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_settings(kind):
    def settings(runtime):
        options = getattr(runtime, kind)()
        values = {name: getattr(options, name) for name in dir(options) if name[0] != "_"}
        return {name: getattr(v, "name", v) for name, v in values.items() if not callable(v)}

    assert_alike(settings)
    assert_alike(lambda r: setattr(getattr(r, kind)(), "misspelt", 1), raises=AttributeError)


@pytest.mark.parametrize("kind", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enums(kind):
    assert_alike(lambda r: {name: int(n) for name, n in getattr(r, kind).__members__.items()})


def test_config_entries():
    def read(runtime, key):
        options = runtime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return options.get_session_config_entry(key)

    assert_alike(lambda runtime: read(runtime, "session.intra_op.allow_spinning"))
    assert_alike(lambda runtime: read(runtime, "absent"), raises=RuntimeError)


def test_terminate():
    def use(runtime):
        options = runtime.RunOptions()
        options.terminate = True
        open_session(runtime).run(None, FEED, options)

    assert_alike(use, raises="Fail")


def test_providers():
    def use(providers, options=None):
        def run(runtime):
            model = build("(float[2] x) => (float[2] y) { y = Neg(x) }").SerializeToString()
            session = runtime.InferenceSession(model, None, providers, options)
            return session.get_providers(), session.get_provider_options()

        return run

    cpu = "CPUExecutionProvider"
    assert_alike(use([]))
    assert_alike(use([(cpu, {"arena_extend_strategy": "kSameAsRequested"})]))
    assert_alike(use([cpu], [{}]))
    with pytest.warns(UserWarning, match="CUDAExecutionProvider") as warned:
        assert_alike(use([("CUDAExecutionProvider", {"device_id": 0}), cpu]))
    assert len(warned) == 2
    for malformed in (use([cpu], []), use([cpu], [{}, {}]), use([None]), use({cpu})):
        with pytest.warns(UserWarning, match=f"so {cpu} is used"):
            assert_alike(malformed)


def test_the_file_for_an_optimised_model_can_be_loaded(tmp_path):
    options = mxdnn.ort.SessionOptions()
    options.optimized_model_filepath = path = str(tmp_path / "next.onnx")
    sources = example().SerializeToString(), path, path
    first, *later = (plain(mxdnn.ort.InferenceSession(s, options).run(None, FEED)) for s in sources)
    assert later == [first, first]
    options.optimized_model_filepath = str(tmp_path / "absent" / "next.onnx")
    with pytest.raises(mxdnn.ort.capi._pybind_state.Fail, match="absent"):
        mxdnn.ort.InferenceSession(path, options)


def test_a_seed_makes_sessions_repeat(monkeypatch):
    monkeypatch.setattr("mxdnn._ops.random._default_seed", None)
    model = build("(float[2, 2] x) => (float[2, 2] y) { y = RandomNormalLike(x) }")

    def draws(seed):
        mxdnn.ort.set_seed(seed)
        session = open_session(mxdnn.ort, model)
        return [session.run(None, {"x": X})[0].tolist() for _ in range(2)]

    first, second = draws(1)
    assert first != second
    assert draws(1) == [first, second] != draws(2)
    assert draws(-1) == draws(-1)


def test_run_async():
    model = build("(float[N] x, float[M] y) => (float[K] z) { z = Add(x, y) }")
    session, answers = open_session(mxdnn.ort, model), queue.Queue()
    session.run_async(None, {"x": X[0], "y": X[1]}, lambda *answer: answers.put(answer), "first")
    assert plain(answers.get(timeout=60)) == plain([[X[0] + X[1]], "first", ""])
    session.run_async(None, {"x": X[0], "y": [1, 2, 3]}, lambda *answer: answers.put(answer), 2)
    results, tag, message = answers.get(timeout=60)
    assert (results, tag) == ([], 2)
    assert "broadcast" in message


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64", "uint8", "bool"])
def test_values(dtype):
    def use(runtime):
        array = np.zeros((2, 3), dtype)
        value = runtime.OrtValue.ortvalue_from_numpy(array)
        value.update_inplace(np.ones((2, 3), dtype))
        facts = "shape", "data_type", "element_type", "device_name", "tensor_size_in_bytes", "numpy"
        facts += "is_tensor", "has_value", "is_sparse_tensor", "is_tensor_sequence"
        blank = runtime.OrtValue.ortvalue_from_shape_and_type([4], value.element_type())
        shares = value.data_ptr() == array.ctypes.data
        return [getattr(value, fact)() for fact in facts], array, blank.data_type(), shares

    assert_alike(use)


def test_run_with_values():
    def use(runtime):
        feed = {name: runtime.OrtValue.ortvalue_from_numpy(x) for name, x in FEED.items()}
        session = open_session(runtime)
        return [y.numpy() for y in session.run_with_ort_values(None, feed)], session.run([], feed)

    assert_alike(use)


def bound(runtime):
    session = open_session(runtime)
    binding = session.io_binding()
    for name, x in FEED.items():
        binding.bind_cpu_input(name, x)
    return session, binding


def test_binding_follows_its_inputs_and_fills_its_outputs():
    def use(runtime):
        session, binding = bound(runtime)
        x, y, z, seen = X.copy(), np.zeros_like(X), np.zeros_like(X), []
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("j")
        binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
        binding.bind_ortvalue_output("z", runtime.OrtValue.ortvalue_from_numpy(z))
        for _ in range(2):
            session.run_with_iobinding(binding)
            shapes = [value.shape() for value in binding.get_outputs()]
            seen += [y.copy(), z.copy(), binding.copy_outputs_to_cpu(), shapes]
            x *= -2
        return seen

    assert_alike(use)


@pytest.mark.parametrize("target", [None, np.zeros((3, 2), "float32"), np.zeros((2, 2), "int32")])
def test_binding_without_a_fitting_output(target):
    def use(runtime):
        session, binding = bound(runtime)
        if target is not None:
            binding.bind_ortvalue_output("y", runtime.OrtValue.ortvalue_from_numpy(target))
        session.run_with_iobinding(binding)

    assert_alike(use, raises=RuntimeError)


def test_it_can_take_the_place_of_the_package(run_python, tmp_path):
    onnx.save(build("(float[2] x) => (float[2] y) { y = Neg(x) }"), tmp_path / "model.onnx")
    script = """
import importlib.util, sys, mxdnn.ort
sys.modules["onnxruntime"] = mxdnn.ort
import onnxruntime.capi._pybind_state
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

assert InferenceSession is mxdnn.ort.InferenceSession and importlib.util.find_spec("onnxruntime")
assert onnxruntime.capi._pybind_state.get_available_providers() == ["CPUExecutionProvider"]
session = InferenceSession(sys.argv[1])
try:
    session.run(None, {"x": [1, 2, 3]})
except InvalidArgument:
    print(*session.run(None, {"x": [1, 2]}))
"""
    done = run_python("-c", script, tmp_path / "model.onnx")
    assert done.stdout == "[-1. -2.]\n", done.stderr
