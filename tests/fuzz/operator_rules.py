"""The rules that add one operator, or a few, of those that most networks have."""

import numpy as np
from graph_maker import CHANNELS, EXTENTS, integers, need, rule
from mask_rules import masked_softmax
from onnx import TensorProto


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

    scores = m.op("Mul", m.op("MatMul", project([0, 2, 1, 3]), project([0, 2, 3, 1])), m.real(0.2))
    if m.chance(0.5) and (mask := m.mask_for(x, [0, 1])):
        scores = masked_softmax(m, scores, m.op("Unsqueeze", mask, integers(1, 2)))
    else:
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


@rule(3)
def float16(m, x):
    """The rules that follow make their weights in the same type."""
    need(x.is_float)
    m.op("Cast", x, to=TensorProto.FLOAT if m.real == np.float16 else TensorProto.FLOAT16)


@rule(12)
def foreign(m, x):
    """Only ONNX Runtime has these, so the provider must cut the graph around them."""
    need(m.may_be_foreign and x.is_float)
    match m.between(0, 3):
        case 0:
            m.op("Shrink", x, lambd=0.25, bias=0.25)
        case 1:
            m.op("Scaler", x, domain="ai.onnx.ml", offset=[0.5], scale=[0.75])
        case 2:
            m.op("Trilu", x, domain="com.microsoft", moves=True, upper=m.between(0, 1))
        case _:
            m.op("ExpandDims", x, np.int32(m.axis(x)), domain="com.microsoft", moves=True)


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
            variance = np.abs(m.random([channels], m.real)) + m.real(0.5)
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
