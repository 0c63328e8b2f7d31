"""Seeded random ONNX graphs with awkward shapes. ONNX Runtime evaluates each node as it is added."""

import contextlib
import os
from dataclasses import dataclass

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # PyPI's ONNX Runtime calls home otherwise

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

EXTENTS = [1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 33]
CHANNELS = [1, 2, 3, 5, 8, 12, 16, 17, 24, 32, 35, 48]
MOST_ELEMENTS = 60_000
MOST_ELEMENTS_OF_A_LARGE_IMAGE = 5_000_000
RULES = []


class UnfitError(Exception):
    """The rule does not apply to the tensor that it was given."""


def need(condition):
    if not condition:
        raise UnfitError


def rule(weight):
    def register(function):
        RULES.extend([function] * weight)
        return function

    return register


@dataclass
class Value:
    name: str
    array: np.ndarray
    exact: bool = True  # no rounding lies behind it, so a comparison of it has one right answer

    @property
    def shape(self):
        return list(self.array.shape)

    @property
    def rank(self):
        return self.array.ndim

    @property
    def is_float(self):
        return self.array.dtype == np.float32


def model_of(nodes, inputs, constants, outputs):
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in inputs.items()
    ]
    weights = [numpy_helper.from_array(a, name) for name, a in constants.items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "random", ports, results, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def evaluate_in_float64(node, operands):
    """For long sums, which drift in ONNX Runtime."""
    wide = {name: a.astype(np.float64) if a.dtype == np.float32 else a for name, a in operands.items()}
    results = ReferenceEvaluator(model_of([node], wide, {}, node.output)).run(None, wide)
    return [np.asarray(a, np.float32) if a.dtype == np.float64 else np.asarray(a) for a in results]


def evaluate(node, operands):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = model_of([node], operands, {}, node.output).SerializeToString()
    try:
        results = onnxruntime.InferenceSession(model, options).run(None, operands)
    except Exception as error:  # its errors share no narrower base
        raise UnfitError from error
    sums = node.op_type.startswith(("Reduce", "InstanceNorm", "LayerNorm")) and results[0].dtype == np.float32
    is_long = any(a.size > MOST_ELEMENTS for a in operands.values())
    return evaluate_in_float64(node, operands) if sums and is_long else results


class Maker:
    def __init__(self, seed, is_open=False):
        """With `is_open`, most graphs can take their first input in other shapes too."""
        self.is_open = is_open
        self.rng = np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants, self.values = [], {}, {}, []
        self.most_elements = MOST_ELEMENTS
        if self.chance(0.08) and not is_open:
            self.most_elements = MOST_ELEMENTS_OF_A_LARGE_IMAGE
            shape = [1, self.pick([1, 3]), self.between(300, 700), self.between(300, 700)]
        elif self.chance(0.6):
            spatial = self.pick([1, 2, 2, 2, 2, 3])
            sides = [self.pick(EXTENTS[: 9 if spatial == 3 else None]) for _ in range(spatial)]
            shape = [self.pick([1, 1, 2, 3]), self.pick(CHANNELS), *sides]
        else:
            rank = self.between(1, 6)
            shape = [self.pick(EXTENTS[: 7 if rank > 3 else None]) for _ in range(rank)]
            if self.chance(0.1):
                shape[self.between(0, rank - 1)] = 0
        self.content = self.pick(["noise", "noise", "noise", "page", "mask", "pixels"])
        self.values.append(self.tensor(self.first_input(shape), at_run_time=1))
        size = self.between(3, 12)
        for _ in range(200):
            if len(self.nodes) < size:
                with contextlib.suppress(UnfitError):
                    self.pick(RULES)(self, self.values[-1] if self.chance(0.7) else self.pick(self.values))

    def first_input(self, shape):
        noise = self.random(shape)
        match self.content:
            case "page":  # white, with a few marks
                return np.where(noise > 2, noise - 2, np.float32(0.9647))
            case "mask":  # in runs along the last axis
                return (np.cumsum(noise, -1) > 0).astype(np.float32)
            case "pixels":
                return np.clip(np.round(128 + 60 * noise), 0, 255)
        return noise

    def least_scale(self):
        """Of the errors. Rounding among raw pixels is still there when a later step has shrunk the values."""
        finite = [v.array[np.isfinite(v.array)] for v in self.values if v.is_float]
        return max(np.abs(a).max(initial=1) for a in finite) if self.content == "pixels" else 1

    def outputs(self):
        read = {name for node in self.nodes for name in node.input}
        return [v for v in self.values[1:] if v.name not in read or self.chance(0.08)]

    def chance(self, probability):
        return self.rng.random() < probability

    def between(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def pick(self, items):
        return items[self.between(0, len(items) - 1)]

    def axis(self, x):
        need(x.rank > 0)
        return self.between(-x.rank, x.rank - 1)

    def random(self, shape, dtype=np.float32, scale=1.0):
        need(np.prod(shape) <= 4 * self.most_elements)
        if dtype == np.float32:
            return np.asarray(self.rng.standard_normal(shape) * scale, dtype)
        least, most = (0, 1) if dtype == np.bool_ else (-9, 9)
        return np.asarray(self.rng.integers(least, most + 1, shape), dtype)

    def tensor(self, array, at_run_time=0.0):
        value = Value(f"x{len(self.inputs) + len(self.constants)}", np.asarray(array))
        (self.inputs if self.chance(at_run_time) else self.constants)[value.name] = value.array
        return value

    def weights(self, *shape, fan_in=1):
        return self.tensor(self.random(shape, scale=max(1, fan_in) ** -0.5), at_run_time=0.15)

    def partner(self, x):
        """An earlier tensor like x, or a new one that broadcasts to it."""
        twins = [v for v in self.values if v.shape == x.shape and v.array.dtype == x.array.dtype]
        if twins and self.chance(0.5):
            return self.pick(twins)
        shape = [extent if self.chance(0.1 if self.is_open else 0.5) else 1 for extent in x.shape]
        return self.tensor(self.random(shape[self.pick([0, 0, 1, 2]) :], x.array.dtype), at_run_time=0.3)

    def op(self, kind, *operands, moves=False, outputs=1, **attributes):
        """`moves` says that the operator rounds nothing."""
        operands = [v if isinstance(v, Value | None) else self.tensor(v) for v in operands]
        names = [f"t{len(self.nodes)}_{i}" for i in range(outputs)]
        node = helper.make_node(kind, [v.name if v else "" for v in operands], names, **attributes)
        arrays = evaluate(node, {v.name: v.array for v in operands if v})
        need(
            all(
                a.size <= self.most_elements and a.ndim <= 6 and not (np.abs(a[np.isfinite(a)]) > 1e4).any()
                for a in arrays
            )
        )
        exact = moves and all(v.exact for v in operands if v)
        results = [Value(n, a, exact or a.dtype != np.float32) for n, a in zip(names, arrays, strict=True)]
        self.nodes.append(node)
        self.values += results
        return results[0]

    def window(self, x):
        need(3 <= x.rank <= 5 and x.array.size > 0)
        count = x.rank - 2
        if self.chance(0.4):
            size = self.pick([1, 1, 3, 3, 5])
            return {"kernel_shape": [size] * count, "pads": [size // 2] * 2 * count}
        sizes = [self.pick([1, 2, 3, 3, 4, 7]) for _ in range(count)]
        return {
            "kernel_shape": sizes,
            "pads": [self.between(0, size - 1) for size in sizes * 2],
            "strides": [self.pick([1, 1, 2, 2, 3]) for _ in sizes],
            "dilations": [self.pick([1, 1, 1, 2, 3]) for _ in sizes],
        }


def integers(*values):
    return np.array(values, np.int64)


@rule(14)
def convolution(m, x):
    window, channels = m.window(x), x.shape[1]
    groups = m.pick([1, 1, channels, m.pick([g for g in range(1, channels + 1) if channels % g == 0])])
    filters = m.pick(CHANNELS if groups == 1 else [1, 1, 2, 3, 8])
    kernel = window["kernel_shape"]
    if m.chance(0.1):
        window["pads"] = [pad + m.between(0, 3) for pad in window["pads"]]
    kind, shape = "Conv", [filters * groups, channels // groups]
    if m.chance(0.25):
        kind, shape = "ConvTranspose", [channels, filters]
        window["output_padding"] = [m.between(0, s - 1) for s in window.get("strides", [1] * len(kernel))]
    weights = m.weights(*shape, *kernel, fan_in=channels // groups * np.prod(kernel))
    m.op(kind, x, weights, m.weights(filters * groups) if m.chance(0.7) else None, group=groups, **window)


@rule(4)
def pool(m, x):
    window = m.window(x)
    window.pop("dilations", None)  # a dilated window may miss the input, and ONNX gives it no value
    need(all(size <= extent for size, extent in zip(window["kernel_shape"], x.shape[2:], strict=True)))
    if m.chance(0.5):
        m.op("MaxPool", x, moves=True, ceil_mode=m.between(0, 1), **window)
    else:
        m.op("AveragePool", x, **{m.pick(["ceil_mode", "count_include_pad"]): m.between(0, 1)}, **window)


@rule(5)
def matmul(m, x):
    need(x.rank > 0 and x.is_float and x.array.size > 0)
    batch = [extent if m.chance(0.6) else 1 for extent in x.shape[:-2]] if m.chance(0.4) else []
    if x.rank > 1 and m.chance(0.2):
        m.op("MatMul", x, m.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2]))
    elif x.rank > 1 and m.chance(0.25):
        m.op("MatMul", m.weights(*batch, m.pick(CHANNELS), x.shape[-2], fan_in=x.shape[-2]), x)
    else:
        m.op("MatMul", x, m.weights(*batch, x.shape[-1], m.pick(CHANNELS), fan_in=x.shape[-1]))


@rule(2)
def attention(m, x):
    need(x.rank == 3 and x.is_float and x.array.size > 0)
    heads, width = m.between(1, 3), m.pick([3, 8, 16, 20])

    def project(order):
        y = m.op("MatMul", x, m.weights(x.shape[-1], heads * width, fan_in=x.shape[-1]))
        return m.op("Transpose", m.op("Reshape", y, integers(0, 0, heads, width)), perm=order)

    scores = m.op("Mul", m.op("MatMul", project([0, 2, 1, 3]), project([0, 2, 3, 1])), np.float32(0.2))
    scores = m.op("Softmax", m.op("Add", scores, m.partner(scores)) if m.chance(0.5) else scores)
    mixed = m.op("Transpose", m.op("MatMul", scores, project([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    m.op("Reshape", mixed, integers(0, 0, -1))


@rule(6)
def activation(m, x):
    kinds = "Neg Abs Sigmoid Tanh Erf Gelu HardSwish HardSigmoid LeakyRelu Elu Softplus Mish Softsign Atan"
    m.op("Relu" if m.chance(0.2) else m.pick(kinds.split()), x)


@rule(8)
def arithmetic(m, x):
    operands = [x, m.partner(x)][:: m.pick([1, -1])]
    kinds = (
        ["And", "Or", "Xor"]
        if x.array.dtype == np.bool_
        else ["Add", "Add", "Sub", "Mul", "Mul", "Min", "Max"]
    )
    m.op(m.pick(kinds), *operands)


@rule(2)
def division(m, x):
    divisor = m.op("Add", m.op("Abs", m.partner(x)), np.array(2, x.array.dtype))
    m.op(m.pick(["Div", "Div"] if x.is_float else ["Div", "Mod"]), x, divisor)


@rule(4)
def decision(m, x):
    other = m.partner(x)
    need(x.exact and other.exact)
    condition = m.op(m.pick(["Less", "Equal", "GreaterOrEqual"]), x, other)
    if m.chance(0.6):
        m.op("Where", condition, x, m.partner(x), moves=True)


@rule(4)
def cast(m, x):
    need(x.exact)
    types = [TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL]
    m.op("Cast", x, moves=True, to=m.pick(types))


@rule(4)
def reduction(m, x):
    axes = sorted({m.axis(x) % x.rank for _ in range(m.between(1, 3))})
    kinds = ["Sum", "Max", "Min", "L1", *(["Mean", "L2", "LogSumExp"] if x.is_float else [])]
    m.op("Reduce" + (m.pick(kinds) if x.array.size else "Sum"), x, integers(*axes), keepdims=m.between(0, 1))


@rule(3)
def ranking(m, x):
    axis = m.axis(x)
    need(x.exact and x.array.size > 0)
    if m.chance(0.5):
        m.op(m.pick(["ArgMax", "ArgMin"]), x, axis=axis, select_last_index=m.between(0, 1))
    else:
        m.op("TopK", x, integers(m.between(1, x.shape[axis])), moves=True, outputs=2, axis=axis)


@rule(5)
def normalisation(m, x):
    need(x.rank > 1 and x.is_float and x.array.size > 0)
    axis, channels = m.axis(x), x.shape[1]
    match m.between(0, 3):
        case 0:
            m.op(m.pick(["Softmax", "LogSoftmax"]), x, axis=axis)
        case 1:
            m.op(
                "LayerNormalization",
                x,
                m.weights(*x.shape[axis:]),
                m.weights(*x.shape[axis:]),
                axis=axis,
                epsilon=0.1,
            )
        case 2:
            m.op("InstanceNormalization", x, m.weights(channels), m.weights(channels), epsilon=0.1)
        case _:
            variance = np.abs(m.random([channels])) + 0.5
            m.op("BatchNormalization", x, *(m.weights(channels) for _ in range(3)), variance)


@rule(5)
def transpose(m, x):
    need(x.rank > 1)
    m.op("Transpose", x, moves=True, perm=m.rng.permutation(x.rank).tolist())


@rule(5)
def reshape(m, x):
    shape, axis = x.shape, m.axis(x) % x.rank
    if m.chance(0.5):
        shape[axis : axis + 2] = [int(np.prod(shape[axis : axis + 2]))]
    else:
        factor = m.pick([f for f in range(1, max(1, shape[axis]) + 1) if shape[axis] % f == 0])
        shape[axis : axis + 1] = [factor, shape[axis] // factor]
    if m.is_open and x.array.size > 0:
        shape[: axis + 1] = [0] * axis + [-1]
    m.op("Reshape", x, integers(*shape), moves=True, allowzero=int(0 in x.shape))


@rule(4)
def slicing(m, x):
    axis = m.axis(x)
    extent, step = x.shape[axis], m.pick([1, 1, 1, 2, 3, -1, -2])
    ends = [m.between(0, extent // 2), m.between(extent // 2, extent) + m.between(0, 1)][:: np.sign(step)]
    m.op("Slice", x, integers(ends[0]), integers(ends[1]), integers(axis), integers(step), moves=True)


@rule(2)
def split(m, x):
    axis = m.pick([1, m.axis(x)]) % x.rank
    first = m.between(0, x.shape[axis])
    m.op("Split", x, integers(first, x.shape[axis] - first), moves=True, outputs=2, axis=axis)


@rule(7)
def concat(m, x):
    axis = m.pick([1, m.axis(x)]) % x.rank

    def rest(v):
        return v.array.dtype, v.rank, v.shape[:axis], v.shape[axis + 1 :]

    fields = [m.pick([v for v in m.values if rest(v) == rest(x)]) for _ in range(m.between(1, 3))]
    if m.chance(0.2):
        fields.append(m.partner(x))
    fields.insert(m.between(0, len(fields)), x)
    m.op("Concat", *fields, moves=True, axis=axis)


@rule(2)
def pad(m, x):
    need(x.rank > 0 and x.array.size > 0)
    pads = [m.between(0, min(3, extent - 1)) if m.chance(0.5) else 0 for extent in x.shape * 2]
    value = m.random([], x.array.dtype) if m.chance(0.3) else None
    m.op(
        "Pad", x, integers(*pads), value, moves=True, mode=m.pick(["constant", "constant", "reflect", "edge"])
    )


@rule(2)
def resize(m, x):
    need(x.rank > 2 and x.is_float and x.array.size > 0)
    scales = np.array([1, 1] + [m.pick([0.5, 1, 2, 2, 2, 4]) for _ in x.shape[2:]], np.float32)
    need(all(extent * scale % 1 == 0 for extent, scale in zip(x.shape, scales, strict=True)))
    m.op("Resize", x, None, scales, mode=m.pick(["nearest", "nearest", "linear", "cubic"]))


@rule(3)
def gather(m, x):
    axis = m.axis(x)
    need(x.array.size > 0)
    kind = m.pick(["Gather", "Gather", "GatherElements"])
    shape = [m.pick(EXTENTS[:9]) for _ in range(m.between(0, 2))] if kind == "Gather" else x.shape
    indices = np.asarray(m.rng.integers(-x.shape[axis], x.shape[axis], shape), m.pick([np.int32, np.int64]))
    m.op(kind, x, m.tensor(indices, at_run_time=0.5), moves=True, axis=axis)


@rule(3)
def rare_movement(m, x):
    need(x.rank > 0 and x.array.size > 0)
    match m.between(0, 5):
        case 0:
            m.op("Tile", x, integers(*(m.pick([1, 1, 2, 3]) for _ in x.shape)), moves=True)
        case 1:
            m.op("Expand", x, integers(*(m.pick(EXTENTS) if e == 1 else 1 for e in x.shape)), moves=True)
        case 2:
            m.op("Trilu", x, np.int64(m.between(-2, 2)), moves=True, upper=m.between(0, 1))
        case 3:
            m.op("CumSum", x, np.int64(m.axis(x)), exclusive=m.between(0, 1), reverse=m.between(0, 1))
        case 4:
            m.op(m.pick(["DepthToSpace", "SpaceToDepth"]), x, moves=True, blocksize=2)
        case _:
            rows = m.rng.permutation(x.shape[0])[: m.between(1, x.shape[0]), None]
            updates = m.tensor(m.random([len(rows), *x.shape[1:]], x.array.dtype), at_run_time=0.5)
            m.op("ScatterND", x, m.tensor(rows, at_run_time=0.5), updates, moves=True)


@rule(2)
def recurrence(m, x):
    need(x.rank == 3 and x.is_float and x.array.size > 0 and x.shape[0] < 10)
    kind, gates = m.pick([("LSTM", 4), ("GRU", 3)])
    direction, hidden = m.pick(["forward", "reverse", "bidirectional"]), m.pick(CHANNELS[:8])
    sides = 2 if direction == "bidirectional" else 1
    weights = [m.weights(sides, gates * hidden, depth, fan_in=depth) for depth in (x.shape[2], hidden)]
    bias = m.weights(sides, 2 * gates * hidden) if m.chance(0.7) else None
    state = m.weights(sides, x.shape[1], hidden) if m.chance(0.5) else None
    mode = {"linear_before_reset": m.between(0, 1)} if kind == "GRU" else {}
    m.op(kind, x, *weights, bias, None, state, outputs=2, hidden_size=hidden, direction=direction, **mode)


@rule(1)
def grid_sample(m, x):
    need(x.rank in (4, 5) and x.is_float and x.array.size > 0)
    grid = m.weights(x.shape[0], *(m.pick(EXTENTS[:8]) for _ in x.shape[2:]), x.rank - 2)
    m.op("GridSample", x, grid, padding_mode=m.pick(["zeros", "border"]), align_corners=m.between(0, 1))
