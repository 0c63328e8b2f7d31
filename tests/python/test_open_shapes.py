"""No answer depends on which shapes came first, and few shapes need a form of their own."""

import itertools

import graph_tune
import numpy as np
import onnx
import pytest
from graph_tune import InferenceSession, InputError
from models import assert_right, command, noise, open_model, reference_session


def serve(model, shapes):
    """Checks a request for each shape of x, in one session, and returns how many forms that took."""
    session = InferenceSession(model, threads=2)
    for seed, shape in enumerate(shapes):
        assert_right(session, model, {"x": noise(*shape, seed=seed)})
    return len(session.cached_shapes)


def run_in(folder, network, feed, *words, status=0):
    """The output y of `graph_tune run`, or its error."""
    np.savez(folder / "in.npz", **feed)
    done = command(folder, "run", network, *words, "-i", "in.npz", "-o", "out.npz", status=status)
    return done.stderr if status else np.load(folder / "out.npz")["y"]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3)))[1:])
@pytest.mark.parametrize("parts", [[-1, 2, 3], [2, -1, 3], [2, 3, -1]])
def test_a_transposed_output_is_right_after_a_first_extent_of_one(order, parts):
    nodes = f"r = Relu(x) s = Reshape(r, parts) y = Transpose <perm = {list(order)}> (s)"
    assert serve(open_model("float[n, 3] x", nodes, parts=parts), [(2, 3), (4, 3), (10, 3)]) == 1


@pytest.mark.parametrize("first", [0, 1, 2])
def test_a_transposed_slice_is_right_after_a_small_first_request(first):
    nodes = "s = Slice(x, two, many, zero) r = Relu(s) y = Transpose <perm = [2, 0, 1]> (r)"
    model = open_model("float[n, 2, 3] x", nodes, two=[2], many=[99], zero=[0])
    assert serve(model, [(n, 2, 3) for n in (first, 3, 7)]) == 1


def test_an_empty_tensor_keeps_its_other_extents_open():
    nodes = """none = Slice(x, zero, zero, one) half = Cast <to = 10> (none)
               rows = Transpose <perm = [0, 2, 1]> (half) s = MatMul(rows, half) y = Cast <to = 1> (s)"""
    model = open_model("float[n, 4, t] x", nodes, zero=[0], one=[1])
    assert serve(model, [(1, 4, 1), (3, 4, 5), (0, 4, 2)]) == 1


COPIED = [((2, 3), (3, 2)), ((2, 3), (0, 3)), ((4, 5), (0, 0)), ((0, 5), (0, 7)), ((6, 1), (2, 3))]


@pytest.mark.parametrize("first", range(len(COPIED)))
def test_a_size_of_zero_from_a_shape_copies_the_axis(first):
    model = open_model("float[a, b] x, float[c, d] like", "shape = Shape(like) y = Reshape(x, shape)")
    session = InferenceSession(model)
    for x, like in COPIED[first:] + COPIED[:first]:
        assert_right(session, model, {"x": noise(*x), "like": noise(*like)})


def test_a_size_of_zero_stays_with_allowzero():
    nodes = "shape = Shape(like) y = Reshape <allowzero = 1> (x, shape)"
    session = InferenceSession(open_model("float[a, b] x, float[c, d] like", nodes))
    assert session.run(None, {"x": noise(2, 0), "like": noise(0, 5)})[0].shape == (0, 5)


def test_a_count_of_zero_from_the_data_copies_the_axis():
    nodes = """on = Greater(x, limit) at = NonZero(on) count = Shape <start = 1> (at)
               shape = Concat <axis = 0> (count, rest) y = Reshape(x, shape)"""
    model = open_model("float[n, 4] x", nodes, limit=0.0, rest=[-1])
    session = InferenceSession(model)
    for count in (2, 0, 6):
        assert_right(session, model, {"x": count - np.arange(12, dtype=np.float32).reshape(3, 4)})
    assert len(session.cached_shapes) == 1


TORCH_SQUEEZE = """length = Shape <start = 2> (r) is_one = Equal(length, one)
                   y = If(is_one) <then_branch = a () => (p) { p = Squeeze(r, two) },
                                   else_branch = b () => (q) { q = Identity(r) }>"""


@pytest.mark.parametrize("nodes", ["y = Squeeze(r)", TORCH_SQUEEZE])
@pytest.mark.parametrize("lengths", [(5, 9, 1, 0, 33, 1), (1, 2, 7, 0), (0, 1, 4, 6)])
def test_a_squeeze_needs_one_form_for_each_rank(nodes, lengths):
    model = open_model("float[1, 2, t] x", "r = Relu(x) " + nodes, one=[1], two=[2])
    assert serve(model, [(1, 2, t) for t in lengths]) == 2


def test_what_one_rank_requires_does_not_bind_another():
    model = open_model("float[t, 3] x", "s = Squeeze(x) y = Gather(s, two)", two=2)
    assert serve(model, [(5, 3), (1, 3), (3, 3)]) == 2


@pytest.mark.parametrize("padding", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(
    "pool",
    [
        "y = AveragePool <kernel_shape = [3, 4], strides = [2, 3], {}> (x)",
        "y = AveragePool <kernel_shape = [2, 3], strides = [2, 2], count_include_pad = 1, {}> (x)",
        "y = LpPool <kernel_shape = [3, 3], strides = [2, 2], {}> (x)",
        "m, y = MaxPool <kernel_shape = [3, 2], strides = [2, 2], {}> (x)",
    ],
)
def test_a_strided_pool_with_same_padding_compiles_once(pool, padding):
    model = open_model("float[n, 2, h, w] x", pool.format(f'auto_pad = "{padding}"'))
    assert serve(model, [(1 + h % 2, 2, h, 9 - h) for h in range(1, 9)]) == 1


@pytest.mark.parametrize(
    "attributes",
    [
        "kernel_shape = [2, 2], strides = [2, 2]",
        "kernel_shape = [3, 3], strides = [2, 1], pads = [1, 1, 1, 1], ceil_mode = 1, storage_order = 1",
        "kernel_shape = [2, 3], dilations = [2, 2], pads = [1, 2, 1, 2]",
    ],
)
def test_a_pool_with_indices_compiles_once(attributes):
    model = open_model("float[n, c, h, w] x", f"m, y = MaxPool <{attributes}> (x)", outputs=("m", "y"))
    assert serve(model, [(1, 1, 2, 2), (2, 3, 7, 4), (1, 5, 6, 11)]) == 1


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(("padding", "corners"), [("zeros", 0), ("border", 1), ("reflection", 0)])
def test_a_spatial_transformer_compiles_once(mode, padding, corners):
    sampling = f'mode = "{mode}", padding_mode = "{padding}", align_corners = {corners}'
    nodes = f"""size = Shape(x) grid = AffineGrid <align_corners = {corners}> (theta, size)
                y = GridSample <{sampling}> (x, grid)"""
    model = open_model("float[n, 2, h, w] x, float[n, 2, 3] theta", nodes)
    session = InferenceSession(model)
    for n, h, w in [(1, 4, 4), (2, 7, 3), (3, 5, 9)]:
        assert_right(session, model, {"x": noise(n, 2, h, w), "theta": noise(n, 2, 3, seed=h) / 4})
    assert len(session.cached_shapes) == 1


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_resize_that_keeps_the_aspect_ratio_compiles_once(policy, mode):
    nodes = (
        f'y = Resize <mode = "{mode}", axes = [2, 3], keep_aspect_ratio_policy = "{policy}"> (x, , , sizes)'
    )
    model = open_model("float[1, 2, h, w] x", nodes, sizes=[12, 12])
    assert serve(model, [(1, 2, 12, 12), (1, 2, 16, 9), (1, 2, 7, 24)]) == 1


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiasing_compiles_once(mode):
    nodes = f'y = Resize <mode = "{mode}", axes = [2, 3], antialias = 1> (x, , , sizes)'
    model = open_model("float[1, 2, h, w] x", nodes, sizes=[8, 8])
    assert serve(model, [(1, 2, side, side + 1) for side in (11, 15, 5, 17, 30, 9)]) == 1


SCALES = [(1, 1, 2, 2), (1, 1, 0.6, 1.7), (1, 1, 1, 1), (1, 1, 3.25, 0.5)]


@pytest.mark.parametrize("mode", ['"nearest"', '"linear"', '"cubic"', '"linear", antialias = 1'])
@pytest.mark.parametrize("coordinates", ["half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"])
def test_the_scales_of_a_resize_may_be_an_input(mode, coordinates):
    nodes = f'y = Resize <mode = {mode}, coordinate_transformation_mode = "{coordinates}"> (x, , scales)'
    model = open_model("float[n, 3, h, 7] x, float[4] scales", nodes)
    session = InferenceSession(model)
    for height, scales in enumerate(SCALES, 5):
        assert_right(session, model, {"x": noise(2, 3, height, 7), "scales": np.float32(scales)})
    assert len(session.cached_shapes) == 1


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_region_of_a_resize_may_be_an_input(mode):
    nodes = f"""y = Resize <mode = "{mode}", coordinate_transformation_mode = "tf_crop_and_resize",
                            extrapolation_value = 9.0> (x, roi, , sizes)"""
    model = open_model("float[1, 2, h, w] x, float[8] roi", nodes, sizes=[1, 2, 4, 5])
    session = InferenceSession(model)
    for seed, (top, left, bottom, right) in enumerate([(0.1, 0.2, 0.8, 0.93), (-0.3, 0.42, 1.2, 0.7)]):
        roi = np.float32([0, 0, top, left, 1, 1, bottom, right])
        assert_right(session, model, {"x": noise(1, 2, 7 + seed, 9 - seed, seed=seed), "roi": roi})
    assert len(session.cached_shapes) == 1


@pytest.mark.parametrize("padding", ["NOTSET", "SAME_UPPER"])
def test_a_transposed_convolution_to_a_given_shape_compiles_once(padding):
    nodes = (
        f'y = ConvTranspose <strides = [2, 3], output_shape = [9, 8], auto_pad = "{padding}"> (x, w, bias)'
    )
    model = open_model("float[1, 2, h, v] x", nodes, w=noise(2, 3, 3, 4), bias=noise(3))
    assert serve(model, [(1, 2, 4, 3), (1, 2, 5, 3), (1, 2, 7, 4), (1, 2, 6, 9)]) == 1


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("pads", [(-4, 2), (2, -4)])
def test_a_crop_may_reach_into_the_padding_at_the_other_end(pads, is_open):
    model = open_model(
        "float[n] x" if is_open else "float[3] x", "y = Pad(x, pads, v)", pads=list(pads), v=7.0
    )
    session = InferenceSession(model)
    for length in (3, 6, 2, 4) if is_open else (3,):
        x = noise(length)
        padded = np.pad(x, np.maximum(pads, 0), constant_values=7)
        expected = padded[4:] if pads[0] < 0 else padded[:-4]
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], expected)
    if is_open:
        with pytest.raises(InputError, match="crop more than axis 0 holds"):
            session.run(None, {"x": noise(1)})


def test_a_scale_of_one_from_an_input_keeps_the_channels_apart():
    model = open_model("float[2, 3, 4, 4] x, float[4] scales", 'y = Resize <mode = "linear"> (x, , scales)')
    x = noise(2, 3, 4, 4)
    x[1, 1] = np.nan
    y = InferenceSession(model).run(None, {"x": x, "scales": np.float32(SCALES[0])})[0]
    np.testing.assert_array_equal(np.isnan(y).any(axis=(2, 3)), np.isnan(x).any(axis=(2, 3)))


@pytest.mark.parametrize("scale", [0, -1, np.nan, np.inf])
def test_a_bad_scale_from_an_input_is_refused(scale):
    session = InferenceSession(open_model("float[2, 4] x, float[2] scales", "y = Resize(x, , scales)"))
    with pytest.raises(InputError, match="the scale of axis 1 is out of range"):
        session.run(None, {"x": noise(2, 4), "scales": np.float32([1, scale])})


@pytest.mark.parametrize(("operator", "opset"), [("Upsample", 9), ("Resize", 10)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_scales_of_a_resize_may_come_from_shapes(operator, opset, mode):
    nodes = f"""small = Conv <strides = [2, 2]> (x, w) a = Shape(x) b = Shape(small)
                wanted = Cast <to = 1> (a) given = Cast <to = 1> (b) scales = Div(wanted, given)
                large = {operator} <mode = "{mode}"> (small, scales) y = Add(x, large)"""
    model = open_model("float[n, 3, h, w] x", nodes, opset=opset, w=noise(3, 3, 1, 1))
    assert serve(model, [(1, 3, 1, 1), (2, 3, 8, 24), (1, 3, 7, 12)]) == 1


@pytest.mark.parametrize("lengths", [(0, 5, 1), (40, 0, 1)])
@pytest.mark.parametrize(
    ("nodes", "weights"),
    [
        ("y = Conv <pads = [2, 1, 2, 1]> (x, w, b)", (32, 32, 3, 3)),
        ("y = Conv <pads = [2, 1, 2, 1], group = 32> (x, w, b)", (32, 1, 3, 3)),
        ("r = Relu(x) y = Conv <pads = [1, 0, 1, 0]> (r, w, b)", (32, 32, 1, 1)),
        ("y = ConvTranspose <strides = [2, 2]> (x, w, b)", (32, 32, 3, 3)),
    ],
)
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 1, 3, 2)])
def test_a_convolution_of_an_empty_axis_gives_its_bias(nodes, weights, lengths, axes):
    if axes[2] == 3:
        nodes = nodes.replace("2, 1, 2, 1", "1, 2, 1, 2").replace("1, 0, 1, 0", "0, 1, 0, 1")
    shapes = [np.take((2, 32, length, 20), axes) for length in lengths]
    model = open_model("float[n, 32, h, w] x", nodes, w=noise(*weights), b=noise(32))
    assert serve(model, shapes) == 1


@pytest.mark.parametrize("length", ["t", 0])
@pytest.mark.parametrize(
    ("nodes", "value"),
    [
        ("y = MaxPool <kernel_shape = [3], pads = [2, 2]> (x)", -np.inf),
        ("y = AveragePool <kernel_shape = [3], pads = [2, 2], count_include_pad = 1> (x)", 0),
        ("y = LpPool <kernel_shape = [3], pads = [2, 2]> (x)", 0),
        ("y = Conv <pads = [2, 2]> (x, w, b)", 5),
    ],
)
def test_a_window_over_an_empty_axis_sees_only_padding(nodes, value, length):
    session = InferenceSession(open_model(f"float[n, 2, {length}] x", nodes, w=noise(2, 2, 3), b=[5.0, 5.0]))
    np.testing.assert_array_equal(session.run(None, {"x": noise(3, 2, 0)})[0], np.full((3, 2, 2), value))


def two_batches():
    nodes = "p = MatMul(a, w) s = Add(p, b) y = Relu(s)"
    return open_model("float[n, 8] a, float[m, 8] b", nodes, w=noise(8, 8))


BATCHES = [{"a": noise(n, 8), "b": noise(m, 8, seed=1)} for n, m in [(4, 4), (4, 1), (1, 3), (0, 1)]]
RANGES = {"n": (1, 8), "m": (1, 8)}


@pytest.mark.parametrize("is_tuned", [False, True])
def test_a_library_broadcasts_batches_that_were_equal_in_its_samples(tmp_path, is_tuned):
    model = two_batches()
    how = {"config": graph_tune.tune(model, dims=RANGES, budget=0)} if is_tuned else {"dims": RANGES}
    graph_tune.compile_library(model, output=tmp_path / "libnet.so", **how)
    for feed in BATCHES:
        expected = reference_session(model).run(None, feed)[0]
        np.testing.assert_allclose(run_in(tmp_path, "./libnet.so", feed), expected, atol=1e-5)
    assert "do not broadcast" in run_in(
        tmp_path, "./libnet.so", {"a": noise(2, 8), "b": noise(3, 8)}, status=2
    )


def test_a_range_config_broadcasts_batches_that_were_equal_in_its_samples(tmp_path):
    model = two_batches()
    onnx.save(model, tmp_path / "m.onnx")
    session = InferenceSession(
        model, graph_tune.tune(model, dims=RANGES, budget=0, output=tmp_path / "c.json")
    )
    for feed in BATCHES:
        assert_right(session, model, feed)
    result = run_in(tmp_path, "m.onnx", BATCHES[1], "--config", "c.json")
    np.testing.assert_allclose(result, reference_session(model).run(None, BATCHES[1])[0], atol=1e-5)


def test_a_library_copies_an_axis_and_refuses_another_rank(tmp_path):
    nodes = "shape = Shape(like) r = Reshape(x, shape) y = Squeeze(r)"
    model = open_model("float[n, 3] x, float[m, 3] like", nodes)
    graph_tune.compile_library(model, output=tmp_path / "libnet.so", dims=RANGES)
    x = noise(4, 3)
    np.testing.assert_array_equal(run_in(tmp_path, "./libnet.so", {"x": x, "like": x[:0]}), x)
    assert "rank of its result" in run_in(tmp_path, "./libnet.so", {"x": x[:1], "like": x[:1]}, status=2)


def test_steps_of_different_dimensions_follow_them_in_any_order():
    nodes = "p = MatMul(a, w) q = MatMul(b, w) t = Transpose(q) s = MatMul(p, t) y = MatMul(s, c)"
    model = open_model("float[m, 8] a, float[n, 8] b, float[n, k] c", nodes, w=noise(8, 12))
    session, random = InferenceSession(model), np.random.default_rng(0)
    sizes = [3, 4, 5]
    for turn in range(40):
        sizes[random.integers(3)] = random.integers(1, 30)
        m, n, k = sizes
        if turn % 5 == 4:  # a refused request must leave nothing half bound
            with pytest.raises(InputError):
                session.run(None, {"a": noise(m, 8), "b": noise(n, 8), "c": noise(n + 1, k)})
        assert_right(session, model, {"a": noise(m, 8), "b": noise(n, 8, seed=1), "c": noise(n, k, seed=2)})


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_signal_of_any_length_is_shared_among_threads(threads):
    nodes = """a = Conv <pads = [36, 36], dilations = [12]> (x, w) b = Add(a, x)
        c = ConvTranspose <strides = [4], pads = [2, 1]> (b, w)
        d = Conv <group = 20, pads = [3, 1], strides = [2]> (c, own)
        y = MaxPool <kernel_shape = [3], pads = [1, 1]> (d)"""
    model = open_model("float[batch, 20, length] x", nodes, w=noise(20, 20, 7) / 12, own=noise(20, 1, 5))
    session = InferenceSession(model, threads=threads)
    for batch, length in ((1, 1), (3, 7), (1, 73), (2, 80), (1, 5001), (0, 9), (1, 131)):
        assert_right(session, model, {"x": noise(batch, 20, length)})


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_a_long_copy_of_any_length(threads):
    model = open_model("float[1, 3, past, 64] x, float[1, 3, 1, 64] new", "y = Concat <axis = 2> (x, new)")
    session = InferenceSession(model, threads=threads)
    for past in (257, 0, 1, 1001, 16):
        feed = {"x": noise(1, 3, past, 64, seed=past), "new": noise(1, 3, 1, 64)}
        np.testing.assert_array_equal(session.run(None, feed)[0], np.concatenate([*feed.values()], axis=2))
