"""Modules are imported when a model needs them, and that never changes what it runs."""

import json
import pickle

import numpy as np
import onnx
import pytest

import mxdnn
from mxdnn._ir import patterns
from mxdnn._passes import pipeline
from mxdnn._passes.on_demand import OnDemand

REGISTRATIONS = """
import collections, json, sys
import mxdnn
from mxdnn._ir import symbol

made = collections.defaultdict(list)

def watch(module, name, keys):
    decorator = getattr(module, name)
    def watched(*args, **kwargs):
        def register(function):
            frame = sys._getframe()
            while frame.f_code.co_name != "<module>":
                frame = frame.f_back
            made[name] += [(key, frame.f_globals["__name__"]) for key in keys(*args, **kwargs)]
            return decorator(*args, **kwargs)(function)
        return register
    setattr(module, name, watched)

def names(*classes, **options):
    return [each.__name__ for each in classes]

watch(symbol, "implements", names)
from mxdnn._kernels import registry
watch(registry, "kernel", names)
mxdnn.load
made["first"] = list(sys.modules)
from mxdnn._formats.onnx import builder, importers
watch(builder, "exports", names)
watch(importers, "imports", lambda kind, domain="", since=1, before=None, **options: [
    f"{kind} {domain} {since} {before}"
])
for index in registry.INDEX, importers.INDEX:
    index.load_all()
mxdnn._ops.modules(), mxdnn.__all__
print(json.dumps({"kernels": registry.INDEX.modules, "importers": importers.INDEX.modules, **made}))
"""

PLANS = """
import json, sys, numpy, mxdnn

if sys.argv[1] == "everything":
    import importlib, pkgutil
    for module in sorted(m.name for m in pkgutil.walk_packages(mxdnn.__path__, "mxdnn."))[::-1]:
        if not module.endswith("__main__") and ".lib" not in module:
            importlib.import_module(module)
    from mxdnn._passes.on_demand import OnDemand
    OnDemand.is_needed = lambda self, classes: True

plans = []
for path in sys.argv[2:]:
    model = mxdnn.load(path)
    x = numpy.sin(numpy.arange(2 * 16 * 12 * 12, dtype="f")).reshape(2, 16, 12, 12)
    with mxdnn.profile() as ran:
        y = numpy.asarray(model(x))
    steps = [(step.op, step.impl) for step in ran.steps]
    plans.append([steps, y.tobytes().hex(), list(sys.modules)])
print(json.dumps(plans))
"""

# In an order in which each needs modules that those before it do not.
GRAPHS = {
    "convolutions": """
        a = Conv <pads = [1, 1, 1, 1]> (x, dense)
        b = Relu(a)
        c = Conv <group = 16> (b, depthwise)
        y = MaxPool <kernel_shape = [2, 2]> (c)
    """,
    "norm": """
        mean = ReduceMean <axes = [-1]> (x)
        centred = Sub(x, mean)
        squares = Mul(centred, centred)
        variance = ReduceMean <axes = [-1]> (squares)
        wider = Add(variance, small)
        deviation = Sqrt(wider)
        y = Div(centred, deviation)
    """,
    "attention": """
        q = MatMul(x, matrix)
        k = MatMul(x, other)
        keys = Transpose <perm = [0, 1, 3, 2]> (k)
        scores = MatMul(q, keys)
        weights = Softmax(scores)
        y = MatMul(weights, x)
    """,
    "quantized": """
        q = QuantizeLinear(x, small)
        rounded = DequantizeLinear(q, small)
        y = MaxPool <kernel_shape = [2, 2]> (rounded)
    """,
    "dynamic": """
        places = NonZero(x)
        y = Cast <to = 1> (places)
    """,
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    def weight(name, *shape):
        values = np.random.default_rng(len(name)).standard_normal(shape, np.float32)
        return onnx.numpy_helper.from_array(values, name)

    folder = tmp_path_factory.mktemp("on_demand")
    for name, nodes in GRAPHS.items():
        model = onnx.parser.parse_model(f"""
            <ir_version: 8, opset_import: ["" : 17]>
            graph (float[n, 16, 12, 12] x) => (float y) <float small = {{0.01}}> {{ {nodes} }}
        """)
        model.graph.initializer.extend(
            [
                *(weight("dense", 16, 16, 3, 3), weight("depthwise", 16, 1, 3, 3)),
                *(weight("matrix", 12, 12), weight("other", 12, 12)),
            ]
        )
        onnx.save(model, folder / f"{name}.onnx")
    return [str(folder / f"{name}.onnx") for name in GRAPHS]


def printed(run_python, script, *arguments):
    done = run_python("-c", script, *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def pairs(index):
    return {(name, module) for name, modules in index.items() for module in modules}


def test_the_indexes_say_what_each_module_registers(run_python):
    made = printed(run_python, REGISTRATIONS)
    assert pairs(made["kernels"]) == set(map(tuple, made["kernel"]))
    assert pairs(made["importers"]) == {(key.split()[0], module) for key, module in made["imports"]}

    # `Model.symbol` imports the executor.
    assert {module for _, module in made["implements"]} - set(made["first"]) == {
        "mxdnn._autodiff.executor"
    }
    for table in ("imports", "exports", "implements"):  # or the order of imports would decide
        owners = dict(made[table])
        assert [key for key, module in made[table] if owners[key] != module] == []


def needs(pattern, operators):
    """Whether every match has one of those operators."""
    op, parts = pattern._node.op, [needs(x, operators) for x in pattern._node.inputs]
    if isinstance(op, patterns._Either):
        return all(parts)
    classes = op.classes if isinstance(op, patterns._Operator) else type(op)
    classes = classes if isinstance(classes, tuple) else (classes,)
    return any(parts) or all(operators & {base.__name__ for base in c.__mro__} for c in classes)


def test_rules_on_demand_match_nothing_without_their_operators():
    waiting = [x for x in vars(pipeline).values() if isinstance(x, OnDemand) and x != pipeline.QDQ]
    assert waiting
    for rules in waiting:
        made = {"DynamicInt8Product"} if rules is pipeline.DYNAMIC_INT8 else set()  # by the first
        assert all(needs(rule.pattern, rules.operators | made) for rule in rules.load())
        assert not any(needs(rule.pattern, {"Lrn"}) for rule in rules.load())


def test_plans_are_the_same_with_everything_imported(run_python, files):
    fresh, full = (printed(run_python, PLANS, how, *files) for how in ("fresh", "everything"))
    assert [plan[:2] for plan in fresh] == [plan[:2] for plan in full]
    ran = [{op for op, _ in steps} for steps, *_ in fresh]
    assert "layer_norm" in ran[1]
    assert "attention" in ran[2]

    unneeded = """
        _autodiff _formats.mxnet.params _formats.onnx.operators.control _kernels.quantize
        _native.recurrent _ops.attention _ops.nms _passes.norms _passes.qdq _runtime.schedule
    """
    modules = {f"mxdnn.{name}" for name in unneeded.split()}
    assert modules <= set(full[0][2])
    assert modules.isdisjoint(fresh[0][2])


def test_a_loaded_models_symbol_has_every_method(run_python, files):
    script = """
import sys, mxdnn, numpy
y = mxdnn.load(sys.argv[1]).symbol
print(list(numpy.concatenate([y, y]).cumsum(0).take([0], 1).infer_shape(x=(1, 16, 12, 12))))
"""
    assert printed(run_python, script, files[0]) == [2, 1, 9, 9]


def test_first_calls_on_threads_and_in_children_that_are_forked_meanwhile(run_python, files):
    script = """
import concurrent.futures, json, os, signal, sys, time, warnings, numpy, mxdnn

warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside threads
sys.setswitchinterval(1e-5)

def run(path):
    return mxdnn.load(path)(numpy.ones((2, 16, 12, 12), "f")).shape

with concurrent.futures.ThreadPoolExecutor(len(sys.argv)) as pool:
    shapes, children = pool.map(run, sys.argv[1:]), []
    for path in sys.argv[1:4]:
        time.sleep(0.03)
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(len(run(path)) != 4)
        children.append(child)
    print(json.dumps([list(shapes), [os.waitpid(child, 0)[1] for child in children]]))
"""
    shapes, statuses = printed(run_python, script, *files)
    assert shapes == [[2, 16, 9, 9], *[[2, 16, 12, 12]] * 2, [2, 16, 11, 11], [4, 4608]]
    assert statuses == [0, 0, 0]


def test_an_operator_that_is_sent_to_a_fresh_process_runs_there(run_python):
    script = f"""
import json, pickle, numpy
y = pickle.loads({pickle.dumps(mxdnn.relu)})(numpy.float32([-1, 2]))
print(json.dumps([type(y).__name__, numpy.asarray(y).tolist()]))
"""
    assert printed(run_python, script) == ["LayoutArray", [0, 2]]
