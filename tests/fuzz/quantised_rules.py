"""The rules for quantised layers, in ONNX's three spellings: QDQ groups, QLinear operators and dynamic.

With scales that are powers of two no sum rounds, so a layer on an exact value has one right answer.
"""

from dataclasses import dataclass

import numpy as np
from graph_maker import CHANNELS, Rounding, Value, largest_in, need, rule
from onnx import TensorProto

# Without VNNI, ONNX Runtime adds two products in int16, where larger weights saturate.
LARGEST_WEIGHT = 63


@dataclass
class Grid:
    """A scale and a zero point."""

    scale: Value
    zero: Value
    is_exact: bool

    def marks(self, *values):
        """The keywords for a node that quantises what comes of these values."""
        is_exact = self.is_exact and all(v.exact for v in values)
        return {"moves": True, "rounding": Rounding.NONE if is_exact else Rounding.COARSE}


def grid_for(m, largest, dtype, is_exact):
    step = max(largest, 0.1) / 120
    scale = 2 ** np.ceil(np.log2(step)) if is_exact else step
    zero = (128 if dtype == np.uint8 else 0) + m.pick([0, 0, -7, 5])
    return Grid(m.tensor(np.float32(scale)), m.tensor(dtype(zero)), is_exact)


def quantise(m, x, grid):
    return m.op("QuantizeLinear", x, grid.scale, grid.zero, inner=m.chance(0.7), **grid.marks(x))


def dequantise(m, q, grid):
    return m.op("DequantizeLinear", q, grid.scale, grid.zero, moves=grid.is_exact)


def layer_for(m, x):
    """A product's kind, attributes and int8 weights, the axis of their channels, and the terms of a sum."""
    need(x.rank > 1 and x.array.dtype == np.float32 and x.array.size > 0)
    kind, attributes, shape, axis = "MatMul", {}, [x.shape[-1], m.pick(CHANNELS)], 1
    if x.rank in (3, 4) and m.chance(0.7):
        groups = m.pick([1, 1, x.shape[1]])
        kind, attributes, axis = "Conv", m.window(x) | {"group": groups}, 0
        filters = m.pick(CHANNELS) if groups == 1 else groups
        shape = [filters, x.shape[1] // groups, *attributes["kernel_shape"]]
    weights = m.rng.integers(-LARGEST_WEIGHT, LARGEST_WEIGHT + 1, shape).astype(np.int8)
    return kind, attributes, weights, axis, weights.size // shape[axis]


@rule(9)
def quantised_layer(m, x):
    kind, attributes, weights, axis, fan_in = layer_for(m, x)
    dtype, is_exact, channels = m.pick([np.uint8, np.uint8, np.int8]), m.chance(0.7), weights.shape[axis]
    before = grid_for(m, largest_in(x.array), dtype, is_exact)
    after = grid_for(m, 2 * largest_in(x.array), dtype, is_exact)
    scales = 2.0 ** -(6 + np.round(np.log2(fan_in) / 2) + m.rng.integers(0, 2, m.pick([(), channels])))
    scales = np.asarray(scales if is_exact else 1.3 * scales, np.float32)
    zeros = np.zeros(scales.shape, np.int8)
    bias = [m.rng.integers(-999, 999, channels).astype(np.int32)] if kind == "Conv" and m.chance(0.6) else []
    q = quantise(m, x, before)
    if m.chance(0.3):
        operands = [q, before.scale, before.zero, weights, scales, zeros, after.scale, after.zero, *bias]
        dequantise(m, m.op("QLinear" + kind, *operands, **after.marks(q), **attributes), after)
        return
    inner = {"moves": is_exact, "inner": True}
    operands = [
        dequantise(m, q, before),
        m.op("DequantizeLinear", weights, scales, zeros, axis=axis, **inner),
    ]
    operands += [m.op("DequantizeLinear", b, scales * before.scale.array, axis=0, **inner) for b in bias]
    y = m.op(kind, *operands, **inner, **attributes)
    y = m.op("Relu", y, **inner) if m.chance(0.4) else y
    dequantise(m, quantise(m, y, after), after)


@rule(3)
def requantisation(m, x):
    """Closes a QDQ group around whatever made x, and opens one for whatever reads it."""
    need(x.array.dtype == np.float32)
    grid = grid_for(m, largest_in(x.array), m.pick([np.uint8, np.int8]), m.chance(0.7))
    dequantise(m, quantise(m, x, grid), grid)


@rule(3)
def dynamic_quantisation(m, x):
    kind, attributes, weights, _, fan_in = layer_for(m, x)
    q, scale, zero = m.op("DynamicQuantizeLinear", x, rounding=Rounding.COARSE, inner=True, outputs=3)
    sums = m.op(kind + "Integer", q, weights, zero, np.int8(m.pick([0, 0, 3])), inner=True, **attributes)
    factor = m.op("Mul", scale, np.float32(fan_in**-0.5 / LARGEST_WEIGHT), inner=True)
    m.op("Mul", m.op("Cast", sums, inner=True, to=TensorProto.FLOAT), factor)
