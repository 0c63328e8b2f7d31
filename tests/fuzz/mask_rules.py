"""The rules that hide part of a tensor. What a mask hides may be huge, and must not reach the rest."""

import numpy as np
from graph_maker import CHANNELS, integers, need, rule
from onnx import TensorProto, helper


def as_real(m, mask):
    return m.op("Cast", mask, moves=True, to=helper.np_dtype_to_tensor_dtype(np.dtype(m.real)))


def masked_softmax(m, scores, mask):
    """Along the last axis, in one of the ways that exporters spell it."""
    lowest = np.finfo(m.real).min
    # In float16 the sum would keep a few digits of the scores, and which is up to the implementation.
    if m.real == np.float16 or m.chance(0.5):
        hidden = m.op("Where", mask, scores, lowest, inner=True)
    else:
        bias = m.op("Mul", m.op("Sub", m.real(1), as_real(m, mask)), lowest, inner=True)
        hidden = m.op("Add", scores, bias, inner=True)
    return m.op("Softmax", hidden)


def no_data(m):
    return m.real(m.pick([-32768, np.nan] if m.real == np.float16 else [-1e9, -32768, np.nan, np.inf]))


@rule(2)
def causal_softmax(m, x):
    need(x.rank > 1 and x.is_float and x.array.size > 0)
    shape = m.op("Shape", x)
    rows, columns = (
        m.op("Range", np.int64(0), m.op("Gather", shape, np.int64(axis)), np.int64(1)) for axis in (-2, -1)
    )
    masked_softmax(m, x, m.op("LessOrEqual", columns, m.op("Unsqueeze", rows, integers(1))))


@rule(3)
def padded_rows(m, x):
    need(x.rank > 1 and x.is_float and x.array.size > 0)
    mask = m.mask_for(x, list(range(x.rank - 1)))
    need(mask)
    mask = m.op("Unsqueeze", mask, integers(-1))
    if m.chance(0.4):  # the mean of the real rows
        share = as_real(m, mask)
        total, count = (m.op("ReduceSum", v, integers(-2)) for v in (m.op("Mul", x, share), share))
        m.op("Div", total, m.op("Max", count, m.real(1)))
        return
    padded = m.op("Where", mask, x, no_data(m), inner=True)
    rows = m.op("MatMul", padded, m.weights(x.shape[-1], m.pick(CHANNELS), fan_in=x.shape[-1]), inner=True)
    m.op("Where", mask, rows, m.real(0))


@rule(3)
def image_with_holes(m, x):
    """Keeps the results of a convolution whose windows meet no hole."""
    need(x.rank in (3, 4) and x.is_float and x.array.size > 0)
    mask = m.mask_for(x, [0, None, *range(2, x.rank)])
    need(mask)
    window = {"kernel_shape": [3] * (x.rank - 2), "pads": [1] * 2 * (x.rank - 2)}
    weights = m.weights(m.pick(CHANNELS), x.shape[1], *window["kernel_shape"], fan_in=9 * x.shape[1])
    sums = m.op("Conv", m.op("Where", mask, x, no_data(m), inner=True), weights, inner=True, **window)
    near_holes = m.op("MaxPool", as_real(m, m.op("Not", mask)), moves=True, **window)
    m.op("Where", m.op("Cast", near_holes, to=TensorProto.BOOL), m.real(0), sums)
