"""Seeded random ONNX graphs with awkward shapes. Rules add the nodes, and each is evaluated at once."""

import contextlib
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from onnx import helper
from oracle import UnfitError, evaluate, model_of, names_read, port

EXTENTS = [1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 33]
CHANNELS = [1, 2, 3, 5, 8, 12, 16, 17, 24, 32, 35, 48]
MOST_ELEMENTS = 60_000
MOST_ELEMENTS_OF_A_LARGE_IMAGE = 5_000_000
LARGEST_VALUE = 1e4
RULES = {}  # and their weights


def need(condition):
    if not condition:
        raise UnfitError


def rule(weight):
    """Registers rule(maker, x), which adds nodes that read x, or raises UnfitError."""

    def register(function):
        RULES[function] = weight
        return function

    return register


def integers(*values):
    return np.array(values, np.int64)


def largest_in(array):
    return float(np.abs(array[np.isfinite(array)].astype(np.float64)).max(initial=0))


class Rounding(IntEnum):
    """How far two right answers for a value may differ."""

    NONE = 0  # so a comparison of it has one right answer
    FINE = 1  # by float32's
    COARSE = 2  # by float16's, or by a step of a quantisation that has tipped over


@dataclass
class Value:
    name: str
    array: np.ndarray
    rounding: Rounding = Rounding.NONE

    @property
    def exact(self):
        return self.rounding == Rounding.NONE

    @property
    def shape(self):
        return list(self.array.shape)

    @property
    def rank(self):
        return self.array.ndim

    @property
    def is_float(self):
        return self.array.dtype.kind == "f"


class Maker:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants = [], {}, {}
        self.known = {}  # every value, by name
        self.values = []  # those that any rule may read, and that may be outputs
        self.refills = {}  # of the inputs that differ between feeds: an array for the first input's shape
        self.tied_axes = {}  # of an input: for each axis, that of the first input which it follows, or None
        self.rules_used = set()
        self.depth = 0  # of bodies
        self.is_open = self.chance(0.7)
        self.may_be_foreign = self.chance(0.25)
        self.most_elements = MOST_ELEMENTS
        shape = self.first_shape()
        self.open_axes = [
            a for a in range(len(shape)) if self.is_open and self.chance(0.2 if a == 1 else 0.7)
        ]
        self.content = self.pick(["noise", "noise", "noise", "page", "mask", "pixels"])
        self.real = first_type = np.float16 if self.chance(0.08) else np.float32  # of new weights
        self.first = self.varying(lambda s: self.first_input(s).astype(first_type), shape, range(len(shape)))
        self.values.append(self.first)
        size = self.between(3, 14)
        for _ in range(200):
            if len(self.nodes) < size:
                self.try_rule(self.values[-1] if self.chance(0.7) else self.pick(self.values))
        read = {name for node in self.nodes for name in names_read([node])}
        self.outputs = [v for v in self.values[1:] if v.name not in read or self.chance(0.08)]

    def first_shape(self):
        if not self.is_open and self.chance(0.2):
            self.most_elements = MOST_ELEMENTS_OF_A_LARGE_IMAGE
            return [1, self.pick([1, 3]), self.between(300, 700), self.between(300, 700)]
        if self.chance(0.6):
            spatial = self.pick([1, 1, 2, 2, 2, 2, 3])
            sides = [self.pick(EXTENTS[: 9 if spatial == 3 else None]) for _ in range(spatial)]
            return [self.pick([1, 1, 2, 3]), self.pick(CHANNELS), *sides]
        rank = self.between(1, 6)
        shape = [self.pick(EXTENTS[: 7 if rank > 3 else None]) for _ in range(rank)]
        if self.chance(0.1):
            shape[self.between(0, rank - 1)] = 0
        return shape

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

    def try_rule(self, x):
        """A rule that turns out not to fit leaves no node behind."""
        rules = sorted(RULES, key=lambda function: function.__name__)
        chosen = self.pick([function for function in rules for _ in range(RULES[function])])
        nodes, values, used = len(self.nodes), len(self.values), set(self.rules_used)
        self.real = x.array.dtype.type if x.is_float else np.float32
        try:
            chosen(self, x)
            self.rules_used.add(chosen.__name__)
        except UnfitError:
            del self.nodes[nodes:], self.values[values:]
            self.rules_used = used

    @contextlib.contextmanager
    def body(self):
        """Gives a list that gets the nodes of the block. What they make is out of reach afterwards."""
        need(self.depth < 2)
        outer, values = self.nodes, len(self.values)
        self.nodes = []
        self.depth += 1
        try:
            yield self.nodes
        finally:
            self.nodes = outer
            self.depth -= 1
            del self.values[values:]

    def model(self):
        read = names_read(self.nodes) | {self.first.name}
        ports = []
        for name, array in self.inputs.items():
            tied = self.tied_axes.get(name, [None] * array.ndim)
            shape = [f"d{a}" if a in self.open_axes else e for a, e in zip(tied, array.shape, strict=True)]
            ports += [port(name, array.dtype, shape)] if name in read else []
        constants = {name: array for name, array in self.constants.items() if name in read}
        return model_of(self.nodes, ports, constants, [v.name for v in self.outputs])

    def feed(self, shape):
        """New inputs, of which the first has this shape."""
        return self.inputs | {name: np.asarray(refill(shape)) for name, refill in self.refills.items()}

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
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.rng.standard_normal(shape) * scale, dtype)
        least, most = {"b": (0, 1), "u": (0, 9), "i": (-9, 9)}[np.dtype(dtype).kind]
        return np.asarray(self.rng.integers(least, most + 1, shape), dtype)

    def value(self, prefix, array, rounding=Rounding.NONE):
        name = f"{prefix}{len(self.known)}"
        self.known[name] = Value(name, np.asarray(array), rounding)
        return self.known[name]

    def tensor(self, array, at_run_time=0.0):
        value = self.value("x", array)
        (self.inputs if self.chance(at_run_time) else self.constants)[value.name] = value.array
        return value

    def varying(self, refill, shape=None, tied_axes=None):
        """An input that refill(the first input's shape) makes anew for each feed."""
        value = self.tensor(refill(self.first.shape if shape is None else shape), at_run_time=1)
        self.refills[value.name] = refill
        if tied_axes is not None:
            self.tied_axes[value.name] = list(tied_axes)
        return value

    def weights(self, *shape, fan_in=1):
        return self.tensor(self.random(shape, self.real, max(1, fan_in) ** -0.5), at_run_time=0.15)

    def partner(self, x):
        """An earlier tensor like x, or a new one that broadcasts to it."""
        twins = [v for v in self.values if v.shape == x.shape and v.array.dtype == x.array.dtype]
        if twins and self.chance(0.5):
            return self.pick(twins)
        shape = [extent if self.chance(0.1 if self.is_open else 0.5) else 1 for extent in x.shape]
        return self.tensor(self.random(shape[self.pick([0, 0, 1, 2]) :], x.array.dtype), at_run_time=0.3)

    def mask_for(self, x, axes):
        """A bool input for these axes of x, where None stands for one of extent 1. It follows the first
        input's shape, and is None if x does not seem to."""
        if x.rank != self.first.rank or any(
            a is not None and x.shape[a] != self.first.shape[a] for a in axes
        ):
            return None
        has_holes = self.chance(0.5)

        def refill(shape):
            extents = [1 if axis is None else shape[axis] for axis in axes]
            if has_holes:
                return self.rng.random(extents) < 0.9
            return np.arange(extents[-1]) < self.rng.integers(0, extents[-1] + 2, [*extents[:-1], 1])

        return self.varying(refill, tied_axes=axes)

    def op(self, kind, *operands, moves=False, rounding=Rounding.NONE, inner=False, outputs=1, **attributes):
        """`moves` says that the operator rounds nothing, and `rounding` that it rounds at least so much. An
        `inner` result is for the rule alone, and may be huge. Several outputs are returned as a list."""
        operands = [v if isinstance(v, Value | None) else self.tensor(v) for v in operands]
        names = [f"t{len(self.known) + i}" for i in range(outputs)]
        node = helper.make_node(kind, [v.name if v else "" for v in operands], names, **attributes)
        read = [self.known[name] for name in names_read([node])]
        arrays = evaluate(node, {v.name: v.array for v in read})
        need(all(a.size <= self.most_elements and a.ndim <= 6 for a in arrays))
        need(inner or all(largest_in(a) <= LARGEST_VALUE for a in arrays))
        if kind != "Shape":
            rounding = max([rounding, *(v.rounding for v in read)])
        results = []
        for array in arrays:
            own = {"float32": Rounding.FINE, "float16": Rounding.COARSE}.get(array.dtype.name, Rounding.NONE)
            results.append(self.value("t", array, rounding if moves else max(rounding, own)))
        self.nodes.append(node)
        self.values += [v for v in results if not inner and (v.is_float or v.exact)]
        return results[0] if outputs == 1 else results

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
