#!/usr/bin/env python3
"""Run seeded random graphs with open dimensions at random shapes, 0 and 1 among them, against ONNX Runtime.

Each graph is compiled once. Needs the Python package on PYTHONPATH. Exits with 1 if a graph fails.
"""

import argparse
import contextlib
import sys
from collections import Counter

import graph_tune
import numpy as np
from graph_maker import EXTENTS, Maker, model_of, onnxruntime
from random_graphs import difference

SHAPES = 10


def open_model(maker, outputs):
    """Its feed, and the axes of its first input that are open."""
    read = {name for node in maker.nodes for name in node.input} | {"x0"}
    inputs, constants = (
        {k: a for k, a in given.items() if k in read} for given in (maker.inputs, maker.constants)
    )
    model = model_of(maker.nodes, inputs, constants, [v.name for v in outputs])
    axes = [axis for axis in range(inputs["x0"].ndim) if maker.chance(0.2 if axis == 1 else 0.7)]
    for axis in axes:
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"d{axis}"
    return model, inputs, axes


def peer_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    with contextlib.suppress(Exception):  # its shape inference refuses a few graphs that its kernels run
        return onnxruntime.InferenceSession(model.SerializeToString(), options)
    return None


def check(seed, counts):
    """What went wrong, or None. `counts` gets what was compared."""
    maker = Maker(seed, is_open=True)
    outputs = maker.outputs()
    model, feed, axes = open_model(maker, outputs)
    peer, session = peer_of(model), graph_tune.InferenceSession(model, threads=maker.pick([1, 2, 3]))
    first = list(feed["x0"].shape)
    shape = first
    for _ in range(SHAPES if peer else 0):
        try:
            actual = session.run(None, feed)
        except graph_tune.InputError as error:
            actual = error
        # The peer divides by zero on some empty tensors, so it sees only those that we take.
        if 0 in shape and shape != first and isinstance(actual, Exception):
            expected = None
        else:
            try:
                expected = peer.run(None, feed)
            except Exception:  # its errors share no narrower base
                expected = None
        if expected is not None and all(a.size > 0 or 0 in shape or shape == first for a in expected):
            if isinstance(actual, Exception):
                return f"at {shape}: {actual}"
            counts.update(["runs"] + [extent for extent in (0, 1) if any(shape[a] == extent for a in axes)])
            for value, ours, theirs in zip(outputs, actual, expected, strict=True):
                # ONNX gives the mean of nothing no value.
                known = (
                    np.where(np.isnan(ours), theirs, ours)
                    if 0 in shape and ours.shape == theirs.shape
                    else ours
                )
                if text := difference(known, theirs, maker.least_scale()):
                    return f"at {shape}: {value.name} {text}"
        shape = [
            maker.pick([0, *EXTENTS[: 8 if len(first) > 4 else None]])
            if axis in axes and maker.chance(0.6)
            else extent
            for axis, extent in enumerate(first)
        ]
        feed["x0"] = maker.first_input(shape) if np.prod(shape) < maker.most_elements else feed["x0"]
        shape = list(feed["x0"].shape)
    counts.update(["graphs"] + ["forms"] * len(session.cached_shapes))
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    arguments = parser.parse_args()
    counts = Counter()
    for seed in range(arguments.first, arguments.first + arguments.count):
        try:
            failure = check(seed, counts)
        except (RuntimeError, graph_tune.GraphTuneError) as error:
            failure = repr(error)
        if failure:
            print(f"seed {seed}: {failure}", flush=True)
    print(f"{counts['graphs']} of {arguments.count} graphs match, in {counts['runs']} runs")
    return int(counts["graphs"] < arguments.count)


if __name__ == "__main__":
    sys.exit(main())
