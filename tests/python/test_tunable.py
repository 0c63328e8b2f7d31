"""Whatever a session can run can be tuned, although its sizes and inputs must be made up for that."""

import json

import graph_tune
import numpy as np
import pytest
from graph_tune import InferenceSession, InputError, Records, tune
from models import assert_right, model_for, noise, open_model


def detector():
    """A Split in a graph that is not fixed."""
    nodes = """boxes, logits = Split <axis = 2> (x, parts) chances = Sigmoid(logits)
               scores = Transpose <perm = [0, 2, 1]> (chances)
               y = NonMaxSuppression(boxes, scores, most, overlap)"""
    model = open_model("float[1, 50, 7] x", nodes, parts=[4, 3], most=[5], overlap=[0.5])
    return model, None, {"x": noise(1, 50, 7)}


def split_beside_a_range():
    nodes = "a, b = Split <axis = 1, num_outputs = 2> (z) c = Mul(a, b) y = Add(x, c)"
    model = open_model("float[n, 3] x, float[1, 6] z", nodes)
    return model, {"n": (1, 9)}, {"x": noise(5, 3), "z": noise(1, 6)}


def top_k_of_an_input():
    model = open_model("float[3, 20] x, int64[1] k", "y, places = TopK(x, k)")
    return model, None, {"x": noise(3, 20), "k": np.array([7])}


def top_k_of_more_than_the_range_starts_with():
    model = open_model("float[3, n] x", "y, places = TopK(x, k)", k=[5])
    return model, {"n": (1, 40)}, {"x": noise(3, 6)}


def choice_by_shape():
    nodes = "s = Shape(x) long = Greater(s, one) y = Where(long, z, half)"
    model = open_model("float[n, 4] x, float[2] z", nodes, one=1, half=0.5)
    return model, {"n": (1, 16)}, {"x": noise(1, 4), "z": noise(2)}


def non_zero_of_nothing():
    model = open_model("float[n, 4] x", "positive = Relu(x) y = NonZero(positive)")
    return model, {"n": (0, 16)}, {"x": noise(3, 4)}


def sides_that_are_multiples_of_eight():
    nodes = """small = MaxPool <kernel_shape = [8, 8], strides = [8, 8]> (x) large = Resize(small, , scales)
               y = Concat <axis = 1> (x, large)"""
    model = open_model("float[1, 2, h, w] x", nodes, scales=[1.0, 1, 8, 8])
    return model, {"h": (10, 100), "w": (20, 70)}, {"x": noise(1, 2, 16, 40)}


def unread_lookup():
    nodes = "place = Add(i, far) unread = Gather(x, place) y = Relu(x)"
    model = open_model("float[n, 4] x, int64[1] i", nodes, far=[50])
    return model, {"n": (1, 9)}, {"x": noise(2, 4), "i": np.array([-50])}


@pytest.mark.parametrize(
    "example",
    [
        detector,
        split_beside_a_range,
        top_k_of_an_input,
        top_k_of_more_than_the_range_starts_with,
        choice_by_shape,
        non_zero_of_nothing,
        sides_that_are_multiples_of_eight,
        unread_lookup,
    ],
)
def test_what_a_session_runs_is_tuned_and_checked_without_a_failure(example):
    model, dims, feed = example()
    result = tune(model, dims=dims, trials=40, threads=1)
    assert result.failures == 0
    assert result.error < 1e-5
    assert_right(InferenceSession(model, result), model, feed)


def test_a_lookup_in_an_empty_tensor_is_measured_without_a_failure():
    model = open_model("float[2, 0] x, int64[1] k", "y, places = TopK(x, k)")
    assert tune(model, trials=20, threads=1).failures == 0


def test_a_model_that_refuses_made_up_inputs_is_tuned_unchecked():
    model = open_model("float[4, 6] x, int64[2] shape", "r = Reshape <allowzero = 1> (x, shape) y = Relu(r)")
    feed = {"x": noise(4, 6), "shape": np.array([3, 8])}
    with pytest.warns(graph_tune.GraphTuneWarning, match="refuses made-up inputs.*--inputs"):
        result = tune(model, trials=2, threads=1)
    assert (result.error, json.loads(result.config)["rounding_limit"]) == (None, 0)
    assert_right(InferenceSession(model, result), model, feed)
    assert tune(model, budget=0, inputs=feed).error == 0
    with pytest.raises(InputError, match="Reshape"):
        tune(model, budget=0, inputs=feed | {"shape": np.array([5, 5])})


@pytest.mark.parametrize(
    ("example", "failure"),
    [(top_k_of_an_input, "wrong"), (top_k_of_an_input, "crash"), (choice_by_shape, "wrong")],
)
def test_bans_of_every_schedule_do_not_keep_a_model_from_being_tuned(example, failure):
    model, dims, feed = example()
    records = Records()
    tune(model, records, dims=dims, trials=40, threads=1)
    timings = [json.loads(str(record)) for record in records if record.kind == "timing"]
    plain = [t for t in timings if t["schedule"].startswith("plain")]
    assert plain
    bans = "".join(json.dumps(t | {"kind": "failure", "failure": failure}) + "\n" for t in plain)
    for options in ({"budget": 0}, {"trials": 4}):
        result = tune(model, Records.from_string(bans), dims=dims, threads=1, **options)
        assert result.error == 0
        assert_right(InferenceSession(model, result), model, feed)


@pytest.mark.parametrize("seed", range(5))
def test_near_ties_that_rounding_tips_do_not_fail_the_check(seed, recwarn):
    nodes = "s = MatMul(x, w) flat = Reshape(s, list) scores, y = TopK(flat, k)"
    feed = {"x": noise(64, 4096, seed=seed)}
    model = model_for(nodes, feed, ("scores", "y"), w=noise(4096, 64, seed=99), list=[-1], k=[900])
    assert tune(model, budget=0, inputs=feed, threads=1).error < 1e-3
    assert all('sensitive to rounding on these inputs: it moves "y"' in str(w.message) for w in recwarn)
