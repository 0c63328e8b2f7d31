"""A random graph with several requests, and the right answer to each."""

import multiprocessing
from dataclasses import dataclass

import mask_rules  # noqa: F401
import numpy as np
import operator_rules  # noqa: F401
import quantised_rules  # noqa: F401
import run_time_rules  # noqa: F401
from graph_maker import EXTENTS, LARGEST_VALUE, Maker, Rounding, largest_in
from oracle import UnfitError, evaluate

REQUESTS = 6
TOLERANCES = {Rounding.NONE: 1e-6, Rounding.FINE: 2e-4, Rounding.COARSE: 2e-2}


def in_child(function, *arguments):
    """The call's result, from a forked process. Raises EOFError if it ends without one."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function(*arguments)))
    child.start()
    sender.close()
    try:
        return receiver.recv()
    finally:
        child.join()


def replay(nodes, tensors):
    """Every tensor, or None if a node refuses its operands."""
    try:
        for node in nodes:
            tensors = tensors | dict(zip(node.output, evaluate(node, tensors), strict=True))
    except UnfitError:
        return None
    return tensors


def replay_apart(nodes, tensors):
    """ONNX Runtime divides by zero on some empty tensors."""
    try:
        return in_child(replay, nodes, tensors)
    except EOFError:
        return None


@dataclass
class Request:
    feed: dict
    tensors: dict | None  # all of the graph's, or None if the request has no known answer

    @property
    def shape(self):
        return list(next(iter(self.feed.values())).shape)

    @property
    def meets_empty_tensor(self):
        return any(a.size == 0 for a in self.tensors.values())


class Case:
    def __init__(self, seed):
        self.maker = m = Maker(seed)
        self.model = m.model()
        self.is_foreign = "foreign" in m.rules_used
        self.home = self.request(m.inputs)  # what the graph was made on
        self.requests = [self.home]
        for _ in range(REQUESTS - 1 if m.open_axes else 1):
            self.requests.append(self.request(m.feed(self.shape_among([0, *EXTENTS], 0.6))))
        m.rng.shuffle(self.requests)
        if m.open_axes and m.chance(0.6):  # the first request is the one that a network is compiled for
            self.requests.insert(
                0, self.request(m.feed(self.shape_among(m.pick([[0], [1], [1], [0, 1]]), 0.6)))
            )

    def shape_among(self, extents, share):
        """The first input's, with about this share of its open axes changed."""
        m = self.maker
        changed = [axis for axis in m.open_axes if m.chance(share)] or m.open_axes[-1:]
        shape = [m.pick(extents) if axis in changed else e for axis, e in enumerate(m.first.shape)]
        return shape if np.prod(shape) <= m.most_elements else m.first.shape

    def request(self, inputs):
        feed = {port.name: inputs[port.name] for port in self.model.graph.input}
        tensors = replay_apart(self.maker.nodes, feed | self.maker.constants)
        if tensors and any(largest_in(tensors[v.name]) > LARGEST_VALUE for v in self.maker.values):
            tensors = None
        return Request(feed, tensors)

    def tolerance(self, value, request):
        """Coarse rounding, and that among raw pixels, is still there when a later step shrinks the values."""
        if not value.is_float:
            return 0
        sources = [request.tensors[value.name]]
        if value.rounding == Rounding.COARSE or self.maker.content == "pixels":
            reals = [v for v in self.maker.values if v.is_float]
            sources += [v.array for v in reals] + [request.tensors[v.name] for v in reals]
        return TOLERANCES[value.rounding] * max(1, *map(largest_in, sources))

    def difference(self, request, outputs):
        """How the outputs differ from the request's answer, or None."""
        for value, actual in zip(self.maker.outputs, outputs, strict=True):
            expected, place = request.tensors[value.name], f"at {request.shape}, {value.name}"
            if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
                return f"{place} is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
            wide = [a.astype(np.float64) for a in (actual, expected)]
            wrong = ~np.isclose(*wide, rtol=0, atol=self.tolerance(value, request), equal_nan=True)
            if request.meets_empty_tensor:  # a body may take the mean of nothing
                wrong &= ~np.isnan(actual)
            if wrong.any():
                first = f"{np.argwhere(wrong)[0].tolist()} is {actual[wrong][0]}, not {expected[wrong][0]}"
                return f"{place} has {wrong.sum()} wrong values; {first}"
        return None
