"""An error budget holds for requests that scales would clamp, and for the small parts of an output."""

import numpy as np
import pytest
from graph_tune import GraphTuneWarning, InferenceSession, tune
from models import noise, open_model, reference_session

LAYERS = "a = MatMul(x, w) b = Relu(a) c = MatMul(b, v)"
WEIGHTS = {"w": noise(64, 64) / 8, "v": noise(64, 64, seed=1) / 8}
FEEDS = [{"x": noise(32, 64, seed=seed)} for seed in range(9)]


def error_of(model, config, feed, counts=lambda values: ...):
    got, wanted = (s.run(None, feed)[0] for s in (InferenceSession(model, config), reference_session(model)))
    return np.std((got - wanted)[counts(wanted)]) / np.std(wanted[counts(wanted)])


def test_a_request_that_the_scales_of_its_channels_would_clamp_runs_in_fp32():
    model = open_model("float[32, 64] x", f"{LAYERS} y = Identity(c)", **WEIGHTS)
    loudness = np.float32(1 + 3 * (np.arange(64) == 0))
    *samples, usual = np.random.default_rng(0).random((13, 32, 64), np.float32) * loudness
    feeds = [{"x": x} for x in samples]
    config = tune(model, max_error=0.02, calibration=feeds, budget=0, pins={"b": "int16"}).config
    assert 1e-5 < error_of(model, config, {"x": usual}) < 0.02
    for x in (usual - 0.5, -usual, 1.4 * usual, np.roll(usual, 1, 1)):
        assert error_of(model, config, {"x": x}) < 0.06


@pytest.mark.parametrize(("offset", "mask"), [(1000.0, -1e9), (0.0, -100.0)])
def test_a_mask_hides_no_error(offset, mask):
    nodes = f"{LAYERS} d = Add(c, offset) k = Greater(x, one) y = Where(k, mask, d)"
    model = open_model("float[32, 64] x", nodes, offset=offset, mask=mask, one=1.0, **WEIGHTS)
    result = tune(model, max_error=0.002, calibration=FEEDS, budget=0)
    assert error_of(model, result.config, FEEDS[0], lambda values: values != mask) < 0.0025


def test_an_output_that_is_rounding_noise_gives_a_config_in_fp32():
    nodes = f"{LAYERS} mean = ReduceMean(c, axes) d = Sub(c, mean) y = ReduceSum(d, axes)"
    model = open_model("float[32, 64] x", nodes, axes=[1], **WEIGHTS)
    with pytest.warns(GraphTuneWarning, match="even in fp32"):
        assert tune(model, max_error=0.002, calibration=FEEDS, budget=0).encodings == {"fp32": 1}
