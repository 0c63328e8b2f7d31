"""The right values of a node. ONNX Runtime computes each on its own, so none of its rewrites has a say."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # PyPI's ONNX Runtime calls home otherwise

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

LONG_SUM = 60_000
OPSETS = {"": 20, "com.microsoft": 1, "ai.onnx.ml": 3}


class UnfitError(Exception):
    """A rule or a node does not apply to the tensors that it was given."""


def names_read(nodes):
    """What the nodes and their bodies read, but do not make."""
    read = {name for node in nodes for name in node.input}
    for body in (a.g for node in nodes for a in node.attribute if a.HasField("g")):
        read |= names_read(body.node) - {port.name for port in body.input}
    return read - {name for node in nodes for name in node.output} - {""}


def port(name, dtype, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def model_of(nodes, inputs, constants, outputs):
    weights = [numpy_helper.from_array(a, name) for name, a in constants.items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "random", inputs, results, weights)
    opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def quiet_options(threads=1):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    return options


def model_around(node, operands):
    inputs = [port(name, a.dtype, [None] * a.ndim) for name, a in operands.items()]
    return model_of([node], inputs, {}, node.output)


def evaluate_in_float64(node, operands):
    """For long sums, which drift in ONNX Runtime."""
    wide = {name: a.astype(np.float64) if a.dtype == np.float32 else a for name, a in operands.items()}
    results = ReferenceEvaluator(model_around(node, wide)).run(None, wide)
    return [np.asarray(a, np.float32) if a.dtype == np.float64 else np.asarray(a) for a in results]


def can_join(arrays, axis):
    """ONNX Runtime does not check the shapes of empty ones, and leaves their part of the result unwritten."""
    return len({(a.ndim, a.shape[:axis], a.shape[axis:][1:]) for a in arrays}) == 1


def evaluate(node, tensors):
    """The node's results, from those of `tensors` that it reads. Raises UnfitError if it has none."""
    operands = {name: tensors[name] for name in sorted(names_read([node]))}
    if node.op_type == "Concat" and not can_join(operands.values(), node.attribute[0].i):
        raise UnfitError
    options = quiet_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = model_around(node, operands).SerializeToString()
    try:
        results = onnxruntime.InferenceSession(model, options, enable_fallback=False).run(None, operands)
    except Exception as error:  # its errors share no narrower base
        raise UnfitError from error
    if node.op_type == "ReduceMean" and operands[node.input[0]].size < results[0].size:
        raise UnfitError  # ONNX gives the mean of nothing no value
    sums = node.op_type.startswith(("Reduce", "InstanceNorm", "LayerNorm")) and results[0].dtype == np.float32
    is_long = any(a.size > LONG_SUM for a in operands.values())
    return evaluate_in_float64(node, operands) if sums and is_long else results
