#!/usr/bin/env python3
"""Run the operator tests of the `onnx` package, and print how many are right, refused and wrong.

Exits with 1 if any is wrong. A test that gives a shape, an axis or the like as an input is run again with
that input as a constant, as an exported model would have it.
"""

import argparse
import collections
import sys
import warnings
from typing import Any

import graph_tune
import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

RIGHT, AS_CONSTANTS, REFUSED, WRONG = "right", "right with constant arguments", "refused", "wrong"
AS_PEER = "as ONNX Runtime, where that differs from the test"


def is_right(model: onnx.ModelProto, feed: dict[str, Any], expected: list[Any], case: TestCase) -> bool:
    actual = graph_tune.InferenceSession(model, threads=1).run(None, feed)
    return len(actual) == len(expected) and all(
        (a.shape, a.dtype) == (np.shape(e), np.asarray(e).dtype)
        and np.allclose(a, e, rtol=case.rtol, atol=max(case.atol, 1e-6), equal_nan=True)
        for a, e in zip(actual, expected, strict=True)
    )


def peer_outputs(model: onnx.ModelProto, feed: dict[str, Any]) -> list[Any]:
    try:
        return list(onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed))
    except Exception:
        return []


def with_constants(model: onnx.ModelProto, feed: dict[str, Any]) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """Only the first input stays one."""
    fixed = onnx.ModelProto.FromString(model.SerializeToString())
    first, *others = feed
    fixed.graph.initializer.extend(onnx.numpy_helper.from_array(feed[name], name) for name in others)
    del fixed.graph.input[1:]
    return fixed, {first: feed[first]}


def outcome_of(case: TestCase) -> tuple[str, str]:
    assert case.model is not None and case.data_sets
    inputs, outputs = (
        [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]
        for values in case.data_sets[0]
    )
    if not all(isinstance(value, np.ndarray | np.generic) for value in [*inputs, *outputs]):
        return REFUSED, "an input or output is no plain tensor"
    feed = {port.name: np.asarray(x) for port, x in zip(case.model.graph.input, inputs, strict=False)}
    attempts = {RIGHT: (case.model, feed)}
    if len(feed) > 1:
        attempts[AS_CONSTANTS] = with_constants(case.model, feed)
    reason = ""
    for outcome, (model, given) in attempts.items():
        try:
            if is_right(model, given, outputs, case):
                return outcome, ""
            return AS_PEER if is_right(model, given, peer_outputs(model, given), case) else WRONG, ""
        except (graph_tune.UnsupportedError, graph_tune.InputError) as error:
            reason = str(error).splitlines()[-1].strip()
    return REFUSED, reason


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the tests with one of these in their names")
    parser.add_argument("--verbose", action="store_true", help="say why each test is refused")
    options = parser.parse_args()
    onnxruntime.disable_telemetry_events()
    with warnings.catch_warnings(action="ignore"):  # the tests of casts overflow on purpose
        cases = [
            c for c in collect_testcases() if not options.words or any(w in c.name for w in options.words)
        ]
    counts = collections.Counter(dict.fromkeys((RIGHT, AS_CONSTANTS, AS_PEER, REFUSED, WRONG), 0))
    for case in cases:
        outcome, reason = outcome_of(case)
        counts[outcome] += 1
        if outcome == WRONG or (options.verbose and outcome == REFUSED):
            print(case.name, outcome, reason, file=sys.stderr)
    print(f"| tests of onnx {onnx.__version__} | number |\n| --- | ---: |")
    for outcome, count in counts.items():
        print(f"| {outcome} | {count} |")
    return int(counts[WRONG] > 0)


if __name__ == "__main__":
    sys.exit(main())
