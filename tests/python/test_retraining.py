"""Learned values do not decide whether a config applies."""

import json

import numpy as np
import pytest
from graph_tune import InferenceSession, InputError, tune
from models import assert_right, model_for, noise

FEED = {"x": noise(1, 16, 12, 12)}


def with_slope(slope, activation="PRelu(a, s)"):
    nodes = f"a = Conv <pads = [1, 1, 1, 1]> (x, w) b = {activation} y = Conv(b, v)"
    return model_for(nodes, FEED, w=noise(16, 16, 3, 3), v=noise(8, 16, 1, 1), s=[slope])


def residual_net(trained):
    """Untrained, its layers have equal biases, which an exporter stores once and hands out by Identity."""
    weights = {f"w{i}": noise(16, 16, 3, 3, seed=i) / 12 for i in range(4)}
    weights |= {f"b{i}": noise(16, seed=i) * trained for i in range(4 if trained else 1)}
    weights["gain"] = 0.83 if trained else 1.0
    weights["shift"] = -0.2 if trained else 0.0
    nodes = "" if trained else " ".join(f"b{i} = Identity(b0)" for i in (1, 2, 3))
    for i, source in ((0, "x"), (2, "r0")):
        nodes += f""" c{i} = Conv <pads = [1, 1, 1, 1]> ({source}, w{i}, b{i}) a{i} = Relu(c{i})
            d{i} = Conv <pads = [1, 1, 1, 1]> (a{i}, w{i + 1}, b{i + 1}) g{i} = Mul(d{i}, gain)
            s{i} = Add(g{i}, {source}) r{i} = Relu(s{i})"""
    return model_for(f"{nodes} t = Mul(r2, gain) y = Add(t, shift)", FEED, **weights)


def as_version_1(config):
    stored = json.loads(config)
    return json.dumps({**{k: v for k, v in stored.items() if k not in LATER_KEYS}, "version": 1})


LATER_KEYS = ("model", "rounding_limit", "measured")


@pytest.mark.parametrize("form", [str, as_version_1])
@pytest.mark.parametrize("slopes", [(0.25, 0.2371), (0.0, 0.1), (0.3, 1.0), (1.0, -2.5)])
def test_a_config_outlives_a_new_slope(slopes, form, recwarn):
    config = form(tune(with_slope(slopes[0]), budget=0).config)
    retrained = with_slope(slopes[1])
    assert_right(InferenceSession(retrained, config), retrained, FEED)
    assert len(recwarn) <= (1 if form is as_version_1 else 0)


@pytest.mark.parametrize("form", [str, as_version_1])
@pytest.mark.parametrize("trained", [False, True])
def test_a_config_serves_the_trained_and_the_untrained_network(trained, form, recwarn):
    config = form(tune(residual_net(trained), budget=0).config)
    other = residual_net(not trained)
    assert_right(InferenceSession(other, config), other, FEED)
    assert len(recwarn) <= (1 if form is as_version_1 else 0)


def test_another_activation_is_still_another_model():
    config = tune(with_slope(np.float32(0.25)), budget=0).config
    with pytest.raises(InputError, match="another model"):
        InferenceSession(with_slope(0.25, "Tanh(a)"), config)
