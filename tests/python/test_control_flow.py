"""If, Loop and Scan at run time, and recurrent layers of any length."""

import signal

import graph_tune
import numpy as np
import pytest
from graph_tune import InferenceSession, InputError
from models import assert_right, noise, open_model

CONVOLUTIONS = {"w": noise(16, 16, 3, 3, seed=1) / 12, "v": noise(16, 16, 1, 1, seed=2) / 4}
ENDLESS = """y = Loop("", go, x) <body = turn (int64 i, bool on, float[1] a) => (bool still, float[1] b) {
                 still = Identity(on) b = Neg(a) }>"""


@pytest.mark.parametrize("layout", [None, "NCHW", "NHWC", "NCHW8c"])
def test_layouts_cross_the_borders_of_branches_and_loops(layout):
    nodes = """first = Conv(x, v)
        y, peaks = Loop(turns, "", first) <body = turn (int64 i, bool on, float[n, 16, h, h] a)
                                           => (bool still, float[n, 16, k, k] b, float peak) {
            still = Identity(on) left = Mod(i, two) is_odd = Cast <to = 9> (left)
            b = If(is_odd) <
                then_branch = odd () => (float[n, 16, k, k] c) { c = Conv <pads = [0, 0, 1, 1]> (a, w) },
                else_branch = even () => (float[n, 16, k, k] d) {
                    e = Conv(a, v) f = GlobalAveragePool(first) d = Add(e, f) }>
            peak = ReduceMax <keepdims = 0> (b) }>
        late = Conv(first, w)"""
    inputs = "float[n, 16, side, side] x, int64 turns"
    model = open_model(inputs, nodes, outputs=("y", "peaks", "late"), two=2, **CONVOLUTIONS)
    config = layout and graph_tune.tune(model, dims={"side": (6, 20)}, budget=0, desired_layout=layout)
    session = InferenceSession(model, config)
    for batch, side, turns in [(1, 9, 4), (2, 30, 1), (1, 6, 7)]:
        assert_right(session, model, {"x": noise(batch, 16, side, side), "turns": np.array(turns)})


def test_a_loop_grows_what_it_carries_until_its_data_says_stop():
    nodes = """y, sums = Loop("", go, x) <body = turn (int64 i, bool on, float[n] a)
                                          => (bool still, float[m] b, float sum) {
        b = Concat <axis = 0> (a, x) sum = ReduceSum <keepdims = 0> (b) still = Less(sum, limit) }>"""
    model = open_model("float[length] x, float limit", nodes, outputs=("y", "sums"), go=True)
    session = InferenceSession(model)
    for length, limit in [(3, 20), (1, 0), (50, 40000)]:
        assert_right(session, model, {"x": np.ones(length, np.float32), "limit": np.array(limit, np.float32)})


def test_a_scan_runs_backwards_over_any_length():
    nodes = """last, y = Scan(start, x) <num_scan_inputs = 1, scan_input_directions = [1], body =
        turn (float[8] state, float[8] row) => (float[8] next, float[8] shown) {
            mixed = MatMul(state, w) next = Add(mixed, row) shown = Tanh(next) }>"""
    model = open_model("float[n, 8] x", nodes, outputs=("y", "last"), start=noise(8), w=noise(8, 8) / 4)
    session = InferenceSession(model)
    for length in (5, 1, 200):
        assert_right(session, model, {"x": noise(length, 8)})


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_recurrent_layers_take_any_length(kind, gates):
    nodes = f'y, last = {kind} <hidden_size = 12, direction = "bidirectional"> (x, w, r)'
    weights = {"w": noise(2, gates * 12, 5) / 3, "r": noise(2, gates * 12, 12) / 4}
    model = open_model("float[length, batch, 5] x", nodes, outputs=("y", "last"), **weights)
    session = InferenceSession(model)
    for length, batch in [(7, 2), (1, 1), (3000, 3)]:
        assert_right(session, model, {"x": noise(length, batch, 5)})
    assert len(session.cached_shapes) == 1


def test_a_loop_without_end_meets_its_limit_or_a_signal():
    session = InferenceSession(open_model("float[1] x, bool go", ENDLESS), threads=1)
    feed = {"x": noise(1), "go": np.array(True)}
    with pytest.raises(InputError, match="not ended after 10000000 turns"):
        session.run(None, feed)

    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    with pytest.raises(KeyboardInterrupt) as raised:
        session.run(None, feed)
    signal.signal(signal.SIGALRM, previous)
    assert raised.value.__context__ is None  # so the limit did not come first
    np.testing.assert_array_equal(session.run(None, feed | {"go": np.array(False)})[0], feed["x"])
