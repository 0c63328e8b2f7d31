"""The rules for what is decided at run time: branches, loops, and sizes that come of shapes or data."""

import numpy as np
from graph_maker import Rounding, integers, need, rule
from onnx import TensorProto, helper
from oracle import port


def extent_of(m, x):
    return m.op("Gather", m.op("Shape", x), np.int64(m.axis(x)))


def result_like(m, x):
    """Applies a few rules to x, and gives the last of their values that has its type and rank."""
    first = len(m.values)
    for _ in range(m.between(0, 4)):
        m.try_rule(m.values[-1] if len(m.values) > first else x)
    alike = [v for v in m.values[first:] if (v.array.dtype, v.rank) == (x.array.dtype, x.rank)]
    return m.op("Identity", alike[-1] if alike else x, moves=True)


def graph_of(nodes, inputs, outputs):
    return helper.make_graph(nodes, "body", inputs, [port(v.name, v.array.dtype) for v in outputs])


@rule(4)
def branch(m, x):
    match m.between(0, 2):
        case 0:
            condition = m.varying(lambda _: m.chance(0.5))
        case 1:
            condition = m.op("Greater", extent_of(m, x), np.int64(m.between(0, 4)))
        case _:
            need(x.exact and x.array.size > 0)
            condition = m.op("Greater", m.op("ReduceMin", x, moves=True, keepdims=0), x.array.min())
    branches, results = {}, []
    for name in ("then_branch", "else_branch"):
        with m.body() as nodes:
            results.append(result_like(m, x))
        branches[name] = graph_of(nodes, [], results[-1:])
    m.op("If", condition, moves=True, rounding=max(v.rounding for v in results), **branches)


@rule(4)
def loop(m, x):
    need(x.is_float)
    stacks = m.chance(0.3)
    least = int(stacks)  # ONNX gives the stack of no turns no shape
    match m.between(0, 2):
        case 0:
            turns = np.int64(m.between(least, 3))
        case 1:
            turns = m.varying(lambda _: np.int64(m.between(least, 3)))
        case _:
            turns = m.op("Clip", extent_of(m, x), np.int64(least), np.int64(3))
    with m.body() as nodes:
        turn, going = m.value("turn", np.int64(0)), m.value("going", True)
        # A later turn gets what the body has rounded.
        carried = m.value("carried", x.array, max(x.rounding, Rounding.FINE))
        y = result_like(m, carried)
        if not stacks and m.chance(0.3):  # it grows, as a cache does
            y = m.op("Concat", y, x, axis=m.axis(x))
        goes_on = m.op("Less", turn, np.int64(1)) if m.chance(0.3) else m.op("Identity", going)
        results = [goes_on, y]
        if stacks:  # of one shape in every turn, which y need not have
            results.append(m.op("Add", x, m.op("CastLike", turn, x)))
    inputs = [
        port(turn.name, np.int64, []),
        port(going.name, np.bool_, []),
        port(carried.name, x.array.dtype),
    ]
    body = graph_of(nodes, inputs, results)
    m.op("Loop", turns, np.bool_(True), x, rounding=y.rounding, outputs=len(results) - 1, body=body)


@rule(3)
def size_from_shape(m, x):
    need(x.rank > 0)
    shape = m.op("Shape", x)
    match m.between(0, 2):
        case 0:  # widens the axes of extent 1
            m.op(
                "Expand",
                x,
                m.op("Where", m.op("Greater", shape, np.int64(1)), shape, np.int64(2)),
                moves=True,
            )
        case 1:
            order = m.op("Gather", shape, m.rng.permutation(x.rank))
            m.op("Reshape", x, order, moves=True, allowzero=1)
        case _:
            half = m.op("Div", m.op("Add", shape, np.int64(1)), np.int64(2))
            m.op("Slice", x, np.zeros(x.rank, np.int64), half, moves=True)


@rule(3)
def size_from_data(m, x):
    axis = m.axis(x)
    size = m.varying(lambda _: integers(m.between(0, min(x.shape[axis], 5))))
    match m.between(0, 3):
        case 0:
            m.op("Slice", x, integers(0), size, integers(axis), moves=True)
        case 1:
            need(x.exact)
            m.op("TopK", x, size, moves=True, outputs=2, axis=axis)
        case 2:
            flags = m.varying(lambda _: m.random([x.shape[axis]], np.bool_))
            m.op("Compress", x, flags, moves=True, axis=axis)
        case _:
            need(x.exact)
            m.op("NonZero", m.op("Greater", x, np.zeros([], x.array.dtype)))


@rule(1)
def detection(m, x):
    """Splits rows into boxes and scores, as a detector's last layer is."""
    need(x.rank == 3 and x.exact and x.array.dtype == np.float32 and x.shape[2] > 4 and m.content == "noise")
    boxes, scores = m.op("Split", x, integers(4, x.shape[2] - 4), moves=True, outputs=2, axis=2)
    scores = m.op("Transpose", scores, moves=True, perm=[0, 2, 1])
    kept = m.op("NonMaxSuppression", boxes, scores, integers(3), np.float32([0.4]), np.float32([0.5]))
    m.op("Cast", kept, moves=True, to=TensorProto.FLOAT)
