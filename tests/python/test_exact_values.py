"""Values that random inputs do not show: on flat pages, through masks and gates, and in the tails."""

import json
import math
import warnings

import numpy as np
import onnx
import pytest
from graph_tune import GraphTuneWarning, InferenceSession, InputError, compile_library, tune
from models import command, compute, deep_convnet, model_for, noise, reference_session

LAYOUTS = ["NCHW", "NHWC", "NCHW8c"]


def floats(*values):
    return np.array(values, np.float32)


def in_layout(model, feed, layout):
    config = tune(model, budget=0, desired_layout=layout, inputs=feed)
    return InferenceSession(model, config).run(None, feed)[0]


def page(channels, side):
    pixels = np.full((1, channels, side, side), 0.9647, np.float32)
    pixels[..., 100:110, 200:600] = noise(10, 400)
    return pixels


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_mean_of_a_large_white_page_does_not_drift(layout):
    feed = {"x": page(12, 1024)}
    model = model_for("r = Relu(x) y = GlobalAveragePool(r)", feed)
    expected = np.maximum(feed["x"], 0).mean((2, 3), np.float64, keepdims=True)
    np.testing.assert_allclose(in_layout(model, feed, layout), expected, rtol=2e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_instance_norm_of_a_large_white_page_is_right(layout):
    feed = {"x": page(12, 1024)}
    model = model_for("y = InstanceNormalization(x, s, b)", feed, s=[1.0] * 12, b=[0.0] * 12)
    centred = feed["x"] - feed["x"].mean((2, 3), np.float64, keepdims=True)
    expected = centred / np.sqrt(np.square(centred).mean((2, 3), keepdims=True) + 1e-5)
    np.testing.assert_allclose(in_layout(model, feed, layout), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("nodes", "weights"),
    [
        ("y = MatMul(x, w)", {"w": np.ones((1 << 20, 3), np.float32)}),
        ("y = ReduceSum(x)", {}),
        ("c = CumSum(x, a) y = ReduceMax(c)", {"a": 1}),
    ],
)
def test_a_sum_of_a_million_equal_values_does_not_drift(nodes, weights):
    y = compute(nodes, {"x": np.full((1, 1 << 20), 0.9647, np.float32)}, **weights)
    np.testing.assert_allclose(y, 0.9647 * (1 << 20), rtol=2e-5)


@pytest.mark.parametrize("length", [5, 7, 768])
def test_a_layer_norm_of_equal_values_is_zero(length):
    feed = {"x": np.full((3, length), 123.456, np.float32)}
    assert not compute("y = LayerNormalization <epsilon = 1e-12> (x, s)", feed, s=[1.0] * length).any()


def test_a_tensor_has_one_value_for_all_its_readers():
    feed = {name: noise(64, 8, seed=seed) for seed, name in enumerate("abc")}
    nodes = """p = Mul(a, b) s = Add(p, c) top = ReduceMax(s, last) wins = Equal(s, top)
               gate = Cast <to = 1> (wins) y = Mul(p, gate)"""
    assert np.count_nonzero(compute(nodes, feed, last=[-1]), axis=1).tolist() == [1] * 64


def test_a_whole_quotient_survives_its_floor():
    feed = {"x": np.ones((1, 1, 9, 9), np.float32)}
    y = compute(
        "c = Conv(x, w) q = Div(c, n) y = Floor(q)", feed, w=np.ones((1, 1, 7, 7), np.float32), n=49.0
    )
    assert (y == 1).all()


def test_a_count_of_a_mask_is_exactly_zero_in_its_holes():
    mask = np.ones((1, 32, 28, 28), np.float32)
    mask[..., 5:14, 7:20] = 0
    ones = np.ones((32, 32, 3, 3), np.float32)
    y = compute("c = Conv <pads = [1, 1, 1, 1]> (x, w) y = Equal(c, zero)", {"x": mask}, w=ones, zero=0.0)
    assert y.sum() == 32 * 7 * 11


def test_a_partial_convolution_is_zero_in_the_holes_of_its_mask():
    feed = {"x": noise(1, 32, 28, 28), "mask": np.ones((1, 32, 28, 28), np.float32)}
    feed["mask"][..., 5:14, 7:20] = 0
    nodes = """count = Conv <pads = [1, 1, 1, 1]> (mask, ones) least = Max(count, one)
               known = Mul(x, mask) sum = Conv <pads = [1, 1, 1, 1]> (known, w) y = Div(sum, least)"""
    y = compute(nodes, feed, ones=np.ones((32, 32, 3, 3), np.float32), one=1.0, w=noise(32, 32, 3, 3))
    assert not y[..., 6:13, 8:19].any()


def test_a_factor_is_not_moved_where_the_product_would_overflow():
    feed = {name: np.full((4, 4), 1e20, np.float32) for name in "xw"}
    np.testing.assert_allclose(compute("s = Mul(x, f) y = MatMul(s, w)", feed, f=1e-20), 4e20, rtol=1e-6)


def test_adding_and_subtracting_a_large_constant_rounds():
    x, w = noise(4, 8), noise(8, 8, seed=1)
    y = compute("p = MatMul(x, w) s = Add(p, big) y = Sub(s, big)", {"x": x}, w=w, big=12582912.0)
    np.testing.assert_array_equal(y, np.round(x @ w))


def softplus(x):
    return np.logaddexp(x, 0)


def logistic(x):
    return np.exp(-softplus(-x))


def negative_part(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


ACTIVATIONS = {
    "Softplus": softplus,
    "Sigmoid": logistic,
    "Tanh": np.tanh,
    "Erf": np.vectorize(math.erf),
    "Exp": np.exp,
    "Elu": negative_part,
    "Celu": negative_part,
    "Selu": lambda x: 1.0507009873554805 * np.where(x > 0, 1, 1.6732632423543772) * negative_part(x),
    "Mish": lambda x: x * np.tanh(softplus(x)),
    "Swish": lambda x: x * logistic(x),
    "Gelu": lambda x: x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2)),
    'Gelu <approximate = "tanh">': lambda x: x * logistic(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Atan": np.arctan,
    "Asin": np.arcsin,
    "Log": np.log,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_has_a_small_relative_error_wherever_its_result_is_normal(name):
    magnitudes = np.concatenate([np.geomspace(1e-30, 1e30, 2001), np.linspace(0.01, 100, 5000)])
    x = np.float32(np.concatenate([magnitudes, -magnitudes]))
    with np.errstate(all="ignore"):
        expected = ACTIVATIONS[name](np.float64(x))
    normal = (np.abs(expected) > 2e-38) & (np.abs(expected) < 3e38)
    y = compute(f"y = {name}(x)", {"x": x}, opset=24)
    np.testing.assert_allclose(y[normal], expected[normal], rtol=5e-5)


def test_the_log_of_a_softplus_keeps_its_tail():
    x = floats(-15, -17, -20)
    np.testing.assert_allclose(compute("s = Softplus(x) y = Log(s)", {"x": x}), x, rtol=1e-6)


@pytest.mark.parametrize("guarded", ["g = Add(p, e)", "g = Max(p, e)", "g = Clip(p, e)"])
@pytest.mark.parametrize("count", [1, 50_000])
def test_a_denormal_guard_still_guards(guarded, count):
    feed = {"p": np.zeros((8, 50_000), np.float32)}
    epsilon = np.full(count, 1e-38, np.float32) if count > 1 and "Clip" not in guarded else 1e-38
    np.testing.assert_allclose(compute(f"{guarded} y = Log(g)", feed, e=epsilon), -87.49823, rtol=1e-6)


def attention(q, k, v, allowed):
    scores = np.where(allowed, np.exp(q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])), 0)
    return scores / np.maximum(scores.sum(-1, keepdims=True), 1e-300) @ v


QKV = {"q": noise(2, 1, 3, 4), "k": noise(2, 1, 6, 4, seed=1), "v": noise(2, 1, 6, 4, seed=2)}


def test_a_causal_mask_ends_at_the_last_key_that_is_no_padding():
    lengths = np.array([5, 2])
    y = compute("y = Attention <is_causal = 1> (q, k, v, , , , n)", {**QKV, "n": lengths}, opset=24)
    allowed = np.arange(6) <= np.arange(3)[:, None] + lengths[:, None, None, None] - 3
    np.testing.assert_allclose(y, attention(*map(np.float64, QKV.values()), allowed), atol=1e-5)


@pytest.mark.parametrize("keys", [1, 6])
def test_a_row_that_is_all_masked_gives_zeros(keys):
    mask = np.repeat([[True], [False], [True]], keys, axis=1)
    y = compute("y = Attention(q, k, v, m)", {**QKV, "m": mask}, opset=23)
    np.testing.assert_allclose(y, attention(*map(np.float64, QKV.values()), mask), atol=1e-5)


def test_a_resize_with_aligned_corners_reaches_the_last_pixel():
    nodes = 'y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, , s)'
    y = compute(nodes, {"x": np.arange(9, dtype=np.float32)}, s=[0.5])
    np.testing.assert_allclose(y, [0, 8 / 3, 16 / 3, 8], rtol=1e-6)


def test_the_nearest_pixel_is_found_exactly():
    nodes = 'y = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (x, , , n)'
    assert compute(nodes, {"x": np.arange(14, dtype=np.float32)}, n=[2]).tolist() == [0, 7]


@pytest.mark.parametrize(
    "pool", ["MaxPool <kernel_shape = [2, 2]> (x)", "GlobalMaxPool(x)", "ReduceMax(x)", "ReduceMin(x)"]
)
@pytest.mark.parametrize("where", [np.s_[...], np.s_[..., 0, 0], np.s_[..., 1, 1]])
def test_a_maximum_does_not_hide_a_nan(pool, where):
    x = noise(1, 9, 2, 2)
    x[where] = np.nan
    assert np.isnan(compute(f"p = {pool} y = Relu(p)", {"x": x})).all()


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_do_not_pass_through_float32(dtype):
    x = np.array([16777217, 0], dtype)
    assert compute("y = ReduceL2(x)", {"x": x}).tolist() == [16777217]
    assert compute("y = Pow(x, p)", {"x": x, "p": np.ones(2, dtype)}).tolist() == x.tolist()
    assert compute("y = Pow(x, p)", {"x": x, "p": floats(1, 1)}).tolist() == x.tolist()


def with_no_data(value):
    x = noise(1, 32, 32, 32)
    x[0, :, 15, 16] = value
    return {"x": x}


def assert_unspoiled(y, model, value):
    """Four layers see 9x9 pixels."""
    outside = np.ones((32, 32), bool)
    outside[11:20, 12:21] = False
    (expected,) = reference_session(model).run(None, with_no_data(0))
    np.testing.assert_allclose(y[..., outside], expected[..., outside], atol=1e-4)
    assert np.isfinite(y[..., ~outside]).all() == np.isfinite(value)


@pytest.mark.parametrize("value", [np.nan, np.inf, 65535, -9999, 1e8])
def test_a_no_data_pixel_spoils_only_the_outputs_that_see_it(value):
    model = deep_convnet()
    result = tune(model, budget=0)
    assert "winograd" in result.config
    session = InferenceSession(model, result)
    usual = session.run(None, with_no_data(0))[0]
    assert_unspoiled(session.run(None, with_no_data(value))[0], model, value)
    np.testing.assert_array_equal(session.run(None, with_no_data(0))[0], usual)


@pytest.mark.parametrize(
    ("offset", "spread", "where", "value"),
    [
        (0, 1, np.s_[..., :14:13], 1e8),
        (128, 40, np.s_[..., 13], 65535),
        (290, 3, np.s_[..., 13], -9999),
        (0, 0.1, np.s_[..., 13], -999),
    ],
)
def test_scattered_no_data_values_spoil_no_other_output(offset, spread, where, value):
    x = offset + spread * noise(1, 32, 32, 32)
    x[where] = value
    (direct,) = InferenceSession(deep_convnet(), winograd=False).run(None, {"x": x})
    (y,) = InferenceSession(deep_convnet()).run(None, {"x": x})
    np.testing.assert_allclose(
        y[..., 18:22], direct[..., 18:22], atol=1e-5 * np.abs(direct[..., 18:22]).max()
    )


@pytest.mark.parametrize("between", ["Transpose(s)", "Clip(s, low)"])
def test_a_large_constant_rounds_across_other_operators(between):
    nodes = f"p = MatMul(x, w) s = Add(p, big) t = {between} y = Sub(t, big)"
    y = compute(nodes, {"x": noise(8, 8)}, w=noise(8, 8, seed=1), big=12582912.0, low=0.0)
    np.testing.assert_array_equal(y, np.round(y))


def test_a_small_guard_is_not_merged_with_a_large_constant():
    nodes = "m = MatMul(x, w) rest = Sub(one, m) g = Add(rest, e) y = Log(g)"
    y = compute(nodes, {"x": np.ones((2, 4), np.float32)}, w=[[0.25] * 3] * 4, one=1.0, e=1e-12)
    np.testing.assert_allclose(y, math.log(1e-12), rtol=1e-6)


def test_a_count_that_is_scaled_and_clipped_is_zero_in_the_holes():
    mask = np.ones((1, 32, 28, 28), np.float32)
    mask[..., 5:14, 7:20] = 0
    nodes = "c = Conv <pads = [1, 1, 1, 1]> (x, w) s = Mul(c, big) y = Min(s, one)"
    y = compute(nodes, {"x": mask}, w=np.ones((32, 32, 3, 3), np.float32), big=1e6, one=1.0)
    assert not y[..., 6:13, 8:19].any()


def test_a_compiled_library_contains_a_no_data_pixel_too(tmp_path):
    compile_library(deep_convnet(), output=tmp_path / "libnet.so")
    for value in (np.nan, 1e8):
        np.savez(tmp_path / "in.npz", **with_no_data(value))
        command(tmp_path, "run", "libnet.so", "-i", "in.npz", "-o", "out.npz")
        assert_unspoiled(np.load(tmp_path / "out.npz")["y"], deep_convnet(), value)


def test_a_nan_that_arises_inside_the_network_does_not_spread():
    x = np.abs(noise(1, 32, 24, 24))
    x[0, 3, 10, 10] = -1
    nodes = "r = Sqrt(x) c = Conv <pads = [1, 1, 1, 1]> (r, w) y = IsNaN(c)"
    assert compute(nodes, {"x": x}, w=noise(32, 32, 3, 3)).sum() == 32 * 9


def test_a_session_can_do_without_winograd():
    model, feed = deep_convnet(), with_no_data(0)
    direct = InferenceSession(model, tune(model, budget=0, winograd=False)).run(None, feed)
    np.testing.assert_array_equal(InferenceSession(model, winograd=False).run(None, feed), direct)
    with pytest.raises(InputError, match="uses winograd"):
        InferenceSession(model, tune(model, budget=0), winograd=False)


def test_default_schedules_keep_to_the_rounding_limit_of_the_config(tmp_path):
    onnx.save(deep_convnet(), tmp_path / "net.onnx")
    config = json.loads(tune(deep_convnet(), budget=0, winograd=False).config)
    for node in config["nodes"]:
        node.pop("schedule", None)
    (tmp_path / "c.json").write_text(json.dumps(config))
    assert "winograd" not in command(tmp_path, "explain", "net.onnx", "--config", "c.json").stdout


def test_a_tile_beyond_the_rounding_limit_is_replaced():
    config = {**json.loads(tune(deep_convnet(), budget=0).config), "rounding_limit": 0}
    with pytest.warns(GraphTuneWarning, match="rounding_limit"):
        InferenceSession(deep_convnet(), json.dumps(config), winograd=False)


def test_outputs_that_are_all_nan_are_not_called_checked():
    model = model_for("a = Abs(x) n = Sub(m, a) y = Log(n)", {"x": noise(4, 9)}, m=-1.0)
    with pytest.warns(GraphTuneWarning, match="nothing was checked"):
        assert tune(model, budget=0).error is None


def test_a_model_that_is_sensitive_on_made_up_inputs_is_tuned_and_winograd_is_not_blamed():
    nodes = "c = Conv <pads = [1, 1, 1, 1]> (x, w) s = Mul(c, c) t = Mul(s, f) y = Sin(t)"
    model = model_for(nodes, {"x": noise(1, 32, 24, 24)}, w=noise(32, 32, 3, 3), f=1e3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tune(model, budget=0)
    (warning,) = caught
    assert "sensitive" in str(warning.message)
    assert "--inputs" in str(warning.message)


def test_a_session_keeps_the_weights_that_it_was_made_with(tmp_path):
    def save(value):
        model = model_for("y = MatMul(x, w)", {"x": noise(1, 32)}, w=np.full((32, 64), value, np.float32))
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
        (tmp_path / "m.data").unlink(missing_ok=True)
        onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")

    save(1)
    session = InferenceSession(tmp_path / "m.onnx")
    save(2)
    for batch in (1, 2):
        assert (session.run(None, {"x": np.ones((batch, 32), np.float32)})[0] == 32).all()
