"""Tiny models, and ONNX Runtime's answers for them."""

import json
import subprocess
import sys

import numpy as np
import onnxruntime
from graph_tune import InferenceSession, tune
from onnx import TensorProto, helper, numpy_helper, parser

COMMAND = [sys.executable, "-m", "graph_tune"]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def make_model(nodes, inputs, outputs, weights=None):
    """`inputs` and `outputs` map a name to a shape, or to an element type and a shape."""

    def ports(entries):
        typed = {name: e if isinstance(e, tuple) else (TensorProto.FLOAT, e) for name, e in entries.items()}
        return [helper.make_tensor_value_info(name, *entry) for name, entry in typed.items()]

    initializers = [numpy_helper.from_array(value, name) for name, value in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", ports(inputs), ports(outputs), initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def model_for(nodes, feed, outputs=("y",), opset=20, **weights):
    """`nodes` is in ONNX's text format. The inputs have the types of `feed`, and the outputs none."""
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> test () => () {{ {nodes} }}')
    for name, array in feed.items():
        element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, element_type, array.shape))
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    for name, value in weights.items():
        array = np.asarray(value)
        is_plain_float = array.dtype == np.float64 and not isinstance(value, np.ndarray)
        model.graph.initializer.append(
            numpy_helper.from_array(array.astype(np.float32) if is_plain_float else array, name)
        )
    return model


def open_model(inputs, nodes, outputs=("y",), **weights):
    """`inputs` is in the text format too, as in "float[batch, 4] x"."""
    model = model_for(nodes, {}, outputs, **weights)
    model.graph.input.extend(parser.parse_graph(f"test ({inputs}) => () {{}}").input)
    return model


def compute(nodes, feed, opset=20, **weights):
    """The output y."""
    return InferenceSession(model_for(nodes, feed, opset=opset, **weights)).run(None, feed)[0]


def with_schedule(model, schedule, **options):
    """A session whose convolutions and matmuls all have this schedule."""
    config = json.loads(tune(model, budget=0, threads=2, **options).config)
    for node in config["nodes"]:
        if node.get("computation", "").startswith(("conv", "matmul")):
            node["schedule"] = schedule
            node.pop("sizes", None)
    return InferenceSession(model, json.dumps(config))


def deep_convnet(side=32, channels=32, layers=4):
    """3x3 layers, which get Winograd. Its input is x."""
    nodes = " ".join(f"t{i + 1} = Conv <pads = [1, 1, 1, 1]> (t{i}, w{i})" for i in range(layers))
    weights = {
        f"w{i}": noise(channels, channels, 3, 3, seed=i) / (9 * channels) ** 0.5 for i in range(layers)
    }
    feed = {"x": np.empty((1, channels, side, side), np.float32)}
    return model_for(f"t0 = Identity(x) {nodes} y = Identity(t{layers})", feed, **weights)


def contrib(*arguments, **weights):
    """An open_model() that may use ONNX Runtime's own operators."""
    model = open_model(*arguments, **weights)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def command(folder, *words, status=0, **options):
    """Runs the command line in `folder`."""
    done = subprocess.run(
        [*COMMAND, *map(str, words)], cwd=folder, capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == status, done.stderr
    return done


def convnet(batch=1):
    """Its batch norm is folded into the weights, anew for each shape."""
    nodes = [
        helper.make_node("Conv", ["image", "w1"], ["sum"], pads=[1] * 4, strides=[2, 2]),
        helper.make_node("BatchNormalization", ["sum", "scale", "shift", "shift", "scale"], ["normal"]),
        helper.make_node("Relu", ["normal"], ["features"]),
        helper.make_node("Conv", ["features", "w2"], ["scores"]),
    ]
    weights = {
        "w1": noise(16, 3, 3, 3, seed=1),
        "scale": 1 + noise(16, seed=2) ** 2,
        "shift": noise(16, seed=3),
        "w2": noise(8, 16, 1, 1, seed=4),
    }
    outputs = {"scores": [batch, 8, 8, 8], "features": [batch, 16, 8, 8]}
    return make_model(nodes, {"image": [batch, 3, 16, 16]}, outputs, weights)


def encoder():
    nodes = [
        helper.make_node("Gather", ["table", "tokens"], ["embedded"]),
        helper.make_node("MatMul", ["embedded", "w"], ["states"]),
    ]
    inputs = {"tokens": (TensorProto.INT64, [None, "length"])}
    weights = {"table": noise(10, 128, seed=1), "w": noise(128, 256, seed=2)}
    return make_model(nodes, inputs, {"states": [None, "length", 256]}, weights)


def image(batch=1):
    return {"image": noise(batch, 3, 16, 16, seed=batch)}


def tokens(batch, length):
    return {"tokens": np.arange(batch * length).reshape(batch, length) % 10}


def reference_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def assert_right(session, model, feed):
    for got, expected in zip(session.run(None, feed), reference_session(model).run(None, feed), strict=True):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(got, expected, atol=1e-4 * np.abs(expected).max(initial=0))
