"""A value affects only the outputs that depend on it, under every algorithm."""

import numpy as np
import pytest
from graph_tune import InferenceSession
from models import model_for, noise, open_model, reference_session, with_schedule

pytestmark = pytest.mark.filterwarnings("error")

LARGE_TILES = "winograd pixels=5 vectors=2 unroll=4 tile_h=6 tile_w=6"
LOWEST = np.finfo(np.float32).min
WILD = [np.nan, np.inf, -np.inf, LOWEST, 1e30, -1e9, 65535, -9999, 300]


def convolve(x, w, stride, pad):
    """In float64, so that its own rounding does not count."""
    x = np.pad(np.float64(x), [(0, 0), (0, 0), (pad[0],) * 2, (pad[1],) * 2])
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    with np.errstate(invalid="ignore"):
        return np.einsum("nchwij,kcij->nkhw", windows, np.float64(w))


def assert_only_its_window_counts(y, x, w, stride, pad):
    """Each output is held to the size of the values in its own window, so a window of zeros must give 0."""
    expected = convolve(x, w, stride, pad)
    usual_squares = np.broadcast_to((w**2).mean((0, 2, 3), keepdims=True), w.shape)
    size = np.sqrt(convolve(np.float64(x) ** 2, usual_squares, stride, pad))
    is_finite = np.isfinite(size)
    assert not np.isfinite(y[~is_finite]).any()
    assert np.max(np.abs(y[is_finite] - expected[is_finite]) / (size[is_finite] + 1e-300)) < 1e-3


def spoiled(shape, seed):
    """Noise with wild pixels, wild single values, and areas that are zero, faint or wild."""
    rng = np.random.default_rng(seed)
    x = noise(*shape, seed=seed)
    for _ in range(6):
        image, channel, row, column = (rng.integers(extent) for extent in shape)
        height, width = rng.integers(1, 12, 2)
        area = np.s_[image, :, row : row + height, column : column + width]
        x[area] = rng.choice([0, 1e-6, 1e5]) * noise(*x[area].shape) + rng.choice([0, 0, -9999])
        image, channel, row, column = (rng.integers(extent) for extent in shape)
        x[image, channel if seed % 2 else slice(None), row, column] = rng.choice(WILD)
    return x


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(
    ("depth", "window", "stride", "pad", "layout", "knobs"),
    [
        (16, (3, 3), 1, (1, 1), "NHWC", "tile_h=6 tile_w=6"),
        (21, (3, 3), 1, (0, 0), "NCHW", "tile_h=4 tile_w=4 pixel_block=1; pixel_splits=2"),
        (32, (3, 3), 1, (4, 4), "NCHW16c", "tile_h=2 tile_w=3 channel_block=1; channel_splits=2"),
        (26, (3, 3), 1, (1, 1), "NHWC", "tile_h=4 tile_w=4 pixel_block=2 paired=1"),
        (16, (3, 3), 2, (1, 1), "NHWC", "tile_h=4 tile_w=4"),
        (9, (5, 5), 1, (2, 2), "NHWC", "tile_h=3 tile_w=4"),
        (16, (1, 7), 1, (0, 3), "NHWC", "tile_h=1 tile_w=4"),
        (3, (7, 7), 2, (3, 3), "NHWC", "tile_h=4 tile_w=4"),
        (3, (3, 3), 2, (0, 0), "NCHW", "tile_h=3 tile_w=3"),
    ],
)
def test_winograd_keeps_each_value_to_its_windows(depth, window, stride, pad, layout, knobs, is_open):
    w = noise(40, depth, *window, seed=1) / np.float32(100 * depth)
    image = "h, w" if is_open and depth > 8 else "26, 30"
    nodes = f"y = Conv <strides = [{stride}, {stride}], pads = {[*pad, *pad]}> (x, weights)"
    model = open_model(f"float[{'n' if is_open else 2}, {depth}, {image}] x", nodes, weights=w)
    dims = {"n": (1, 4)} | ({"h": (9, 30), "w": (9, 30)} if depth > 8 else {}) if is_open else {}
    schedule = f"winograd pixels=5 vectors=2 unroll=4 {knobs}"
    session = with_schedule(model, schedule, dims=dims, desired_layout=layout)
    for seed in range(6):
        x = spoiled((2, depth, 26, 30), seed)
        assert_only_its_window_counts(session.run(None, {"x": x})[0], x, w, stride, pad)


@pytest.mark.parametrize(
    ("dtype", "value"), [(np.int16, -32768), (np.float16, np.nan), (np.int32, 2**31 - 1)]
)
def test_a_no_data_value_of_any_type_stays_in_its_windows(dtype, value):
    x, w = (3 * noise(1, 32, 24, 24)).astype(dtype), noise(32, 32, 3, 3, seed=1)
    x[..., 10, 13] = value
    model = model_for("f = Cast <to = 1> (x) y = Conv <pads = [1, 1, 1, 1]> (f, w)", {"x": x}, w=w)
    assert_only_its_window_counts(InferenceSession(model).run(None, {"x": x})[0], x, w, 1, (1, 1))


def test_a_channel_of_large_values_and_small_weights_hides_no_other():
    x, w = noise(1, 16, 24, 24), noise(32, 16, 3, 3, seed=1)
    x[:, 0], w[:, 0] = 1e6, 1e-6 * w[:, 0]
    x[0, 5, 10, 13] = -999999
    model = model_for("y = Conv(x, w)", {"x": x}, w=w)
    session = with_schedule(model, LARGE_TILES)
    assert_only_its_window_counts(session.run(None, {"x": x})[0], x, w, 1, (0, 0))


def test_one_filter_of_large_weights_hides_no_value_from_the_others():
    x, w = noise(1, 64, 24, 24), noise(32, 64, 3, 3, seed=1)
    w[0, 0] *= 1e4
    x[0, 5, 10, 13] = -32768
    session = with_schedule(model_for("y = Conv(x, w)", {"x": x}, w=w), LARGE_TILES)
    assert_only_its_window_counts(session.run(None, {"x": x})[0][:, 1:], x, w[1:], 1, (0, 0))


def test_zeros_beside_tiny_values_stay_zeros():
    x, w = 1e-20 * noise(1, 16, 24, 24), noise(32, 16, 3, 3, seed=1)
    x[..., 13:] = 0
    session = with_schedule(model_for("y = Conv(x, w)", {"x": x}, w=w), LARGE_TILES)
    assert_only_its_window_counts(session.run(None, {"x": x})[0], x, w, 1, (0, 0))


def test_padded_rows_do_not_reach_the_real_ones():
    x, keep = noise(1, 256, 256), np.arange(256).reshape(1, 256, 1) < 200
    feed = {"x": x, "keep": keep}
    model = model_for("m = Where(keep, x, low) y = MatMul(m, w)", feed, low=-1e9, w=noise(256, 768) / 16)
    (y,), (expected,) = InferenceSession(model).run(None, feed), reference_session(model).run(None, feed)
    np.testing.assert_allclose(y[:, :200], expected[:, :200], atol=1e-4)


SHUFFLE = """groups = Constant <value = int64[5] {1, 2, 8, 12, 12}> ()
    whole = Constant <value = int64[4] {1, 16, 12, 12}> ()
    g = Reshape(x, groups) t = Transpose <perm = [0, 2, 1, 3, 4]> (g) s = Reshape(t, whole)"""


@pytest.mark.parametrize(
    ("nodes", "weights"),
    [
        ("y = Conv <group = 2> (x, w)", (16, 8, 3, 3)),
        ("y = Conv <group = 4> (x, w)", (16, 4, 3, 3)),
        ("y = Conv <group = 8> (x, w)", (24, 2, 1, 1)),
        ("y = Conv <group = 16> (x, w)", (32, 1, 3, 3)),
        ("y = Conv <dilations = [2, 2]> (x, w)", (3, 16, 3, 3)),
        ("y = ConvTranspose <strides = [2, 2]> (x, w)", (16, 8, 3, 3)),
        ("y = ConvTranspose <strides = [2, 2], group = 16> (x, w)", (16, 1, 3, 3)),
        (SHUFFLE + " y = Conv <group = 2> (s, w)", (16, 8, 1, 1)),
        (SHUFFLE + " a, b = Split <axis = 1, num_outputs = 2> (s) y = Conv(b, w)", (8, 8, 1, 1)),
        ("p = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (x) y = Conv(p, w)", (32, 16, 3, 3)),
    ],
)
def test_no_rewrite_multiplies_a_nan_by_weights_of_zero(nodes, weights):
    model = model_for(nodes, {"x": noise(1, 16, 12, 12)}, w=noise(*weights))
    ours, theirs = InferenceSession(model), reference_session(model)
    for channel in range(16):
        x = noise(1, 16, 12, 12)
        x[0, channel, 5, channel % 12] = np.nan
        np.testing.assert_array_equal(*(np.isnan(s.run(None, {"x": x})[0]) for s in (ours, theirs)))
