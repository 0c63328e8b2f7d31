"""Tuning under an error budget. With no time to measure, times are estimates, so no clock matters."""

import json

import numpy as np
import onnx
import pytest
from graph_tune import InferenceSession, InputError, tune
from models import assert_right, command, model_for, noise, open_model, reference_session

SHAPE = (1, 16, 16, 16)


def samples(count=18, first=0):
    return [{"x": noise(*SHAPE, seed=100 + first + i)} for i in range(count)]


def weights(*shape, seed):
    return noise(*shape, seed=seed) / np.float32(np.prod(shape[1:]) ** 0.5)


def network(seed=0, tail="y = Conv(e, w4)", **more):
    nodes = f"""a = Conv <pads = [1, 1, 1, 1]> (x, w0, bias)  b = Relu(a)
        c = Conv <pads = [1, 1, 1, 1]> (b, w1)  wide = Relu(c)
        d = Conv(wide, w2)  s = Add(d, b)  t = Conv(s, w3)  e = Relu(t)  {tail}"""
    shapes = [(64, 16, 3, 3), (64, 64, 3, 3), (64, 64, 1, 1), (128, 64, 1, 1), (32, 128, 1, 1)]
    learned = {f"w{i}": weights(*shape, seed=seed + i) for i, shape in enumerate(shapes)}
    return model_for(nodes, samples(1)[0], bias=noise(64), **learned, **more)


def outputs(session, feeds):
    return np.stack([session.run(None, feed)[0] for feed in feeds])


def error_of(model, config, feeds, part=slice(None)):
    got = outputs(InferenceSession(model, config), feeds)[:, :, part]
    wanted = outputs(reference_session(model), feeds)[:, :, part]
    return np.sqrt(np.mean((got - wanted) ** 2)) / wanted.std()


def narrow(model, max_error, **options):
    options = {"calibration": iter(samples()), "budget": 0, "threads": 1} | options
    return tune(model, None, max_error=max_error, **options)


def encodings(config):
    return {layer["name"]: layer["encoding"] for layer in json.loads(config)["precision"]["layers"]}


@pytest.mark.parametrize("max_error", [0.002, 0.02, 0.2])
def test_the_budget_holds_on_the_samples_and_beyond(max_error):
    result = narrow(network(), max_error)
    assert result.encodings.get("fp32", 0) < 1
    assert error_of(network(), result.config, samples()) <= result.precision_error * 1.01 <= max_error * 1.01
    assert error_of(network(), result.config, samples(first=50)) <= 1.25 * max_error


@pytest.mark.parametrize(
    ("encoding", "most"),
    [("int16", 0.003), ("int16-2x2", 0.005), ("int16-2x4", 0.01), ("int16-4x4", 0.02), ("int8", 0.06)],
)
def test_each_encoding_of_signed_and_of_rectified_data(encoding, most):
    pins = {"b": encoding, "wide": encoding, "s": "fp32", "e": "fp32", "y": "fp32"}
    result = narrow(network(), 1, pins=pins)
    assert encodings(result.config) == pins
    assert 1e-5 < error_of(network(), result.config, samples(6, 50)) < most


@pytest.mark.parametrize(
    ("encoding", "most"), [("fp16-weights", 1e-3), ("int8-weights", 0.15), ("int16", 3e-3), ("int8", 0.05)]
)
def test_each_encoding_of_a_matmul_whose_channels_differ_in_range(encoding, most):
    ranges = np.float32(np.exp(noise(256, seed=1)))
    feeds = [{"x": (noise(1, 4, 256, seed=i) + 0.5) * ranges} for i in range(24)]
    model = model_for("y = MatMul(x, w)", feeds[0], w=noise(256, 64) / ranges[:, None])
    result = narrow(model, 1, calibration=feeds, pins={"y": encoding})
    assert 1e-5 < error_of(model, result.config, feeds) < most


@pytest.mark.parametrize("activation", ["Relu", "HardSwish"])
@pytest.mark.parametrize("pad", [0, 1])
def test_a_depthwise_layer_in_int8(activation, pad):
    nodes = f"""a = Conv(x, w0)  b = {activation}(a)
        c = Conv <group = 40, pads = [{pad}, {pad}, {pad}, {pad}]> (b, w1)  y = Conv(c, w2)"""
    shapes = [(40, 16, 1, 1), (40, 1, 3, 3), (8, 40, 1, 1)]
    model = model_for(nodes, samples(1)[0], **{f"w{i}": weights(*s, seed=i) for i, s in enumerate(shapes)})
    pins = {"b": "fp32", "c": "int8", "y": "fp32"}
    config = narrow(model, 1, pins=pins).config
    assert encodings(config) == pins
    assert 1e-3 < error_of(model, config, samples(6, 50)) < 0.03


@pytest.mark.parametrize(("encoding", "most"), [("int16-rows", 2e-3), ("int8-rows", 0.04)])
def test_row_scales_serve_any_shape_and_any_values_without_a_guard(encoding, most):
    nodes = "a = MatMul(x, w0)  h = Gelu(a)  b = MatMul(h, w1)  y = Add(b, x)"
    model = open_model("float[n, t, 96] x", nodes, w0=noise(96, 256) / 10, w1=noise(256, 96, seed=1) / 4)
    feeds = [{"x": noise(1 + i % 2, 30 + 9 * i, 96, seed=i)} for i in range(9)]
    config = narrow(model, 1, calibration=feeds, pins={"h": encoding, "y": encoding}, threads=2).config
    assert "inputs" not in json.loads(config)["precision"]
    session = InferenceSession(model, config)
    for batch, length in [(1, 5), (3, 67), (1, 1100)]:
        x = noise(batch, length, 96)
        x[0, 0], x[0, 1, 7], x[0, 2, 95] = 0, np.nan, np.inf
        x[0, 3] *= 1e20
        got, wanted = (np.float64(s.run(None, {"x": x})[0]) for s in (session, reference_session(model)))
        assert not got[0, 0].any()
        assert np.isnan(got[0, 1:3]).all()
        got, wanted = got.reshape(-1, 96)[3:], wanted.reshape(-1, 96)[3:]
        errors = (got - wanted).std(axis=1) / wanted.std(axis=1)
        assert 1e-5 < errors.min() <= errors.max() < most


def test_if_nothing_fits_the_plan_is_fp32_and_outlives_retraining():
    result = narrow(network(), 1e-9)
    assert (result.encodings, result.precision_error) == ({"fp32": 1}, 0)
    assert error_of(network(seed=9), result.config, samples(2)) < 1e-4


@pytest.mark.parametrize("encoding", ["int16", "int16-4x4", "int8"])
def test_values_past_the_range_clamp_and_no_sum_overflows(encoding):
    feeds = [{"x": np.abs(noise(1, 256, 8, 8, seed=i))} for i in range(6)]
    model = model_for("y = Conv(x, w)", feeds[0], w=np.abs(noise(16, 256, 3, 3)))
    config = json.loads(narrow(model, 1, calibration=feeds, pins={"y": encoding}).config)
    del config["precision"]["inputs"]  # so that the narrow layer gets these
    session = InferenceSession(model, json.dumps(config))
    usual, large, huge = outputs(
        session, [feeds[0], *({"x": np.full((1, 256, 8, 8), v, np.float32)} for v in (1e3, 1e30))]
    )
    np.testing.assert_array_equal(large, huge)
    assert (large > 3 * usual).all()


def test_a_detector_keeps_its_scores_beside_its_boxes():
    tail = """p = Conv(e, w4)  boxes = Mul(p, pixels)  q = Conv(e, w5)  scores = Sigmoid(q)
        y = Concat <axis = 1> (boxes, scores)"""
    model = network(tail=tail, pixels=300.0, w5=8 * weights(16, 128, 1, 1, seed=7))
    config = narrow(model, 0.01).config
    assert error_of(model, config, samples(), slice(32, None)) <= 0.01
    assert error_of(model, config, samples(), slice(32)) <= 0.01


def test_scores_count_where_the_boxes_are_decoded_after_the_concat():
    pixels = np.float32([300] * 4 + [1] * 28).reshape(32, 1, 1)
    model = network(
        tail="p = Conv(e, w4) q = Sigmoid(p) r = Mul(q, pixels) y = Add(r, cells)",
        pixels=pixels,
        cells=np.float32(pixels > 1) * 3000 * noise(16, 16),
    )
    assert error_of(model, narrow(model, 0.004).config, samples(), slice(4, None)) <= 0.004


@pytest.mark.parametrize("mask", [-1e4, -1e9, float(np.finfo(np.float32).min)])
def test_a_mask_does_not_hide_the_error_of_the_logits(mask):
    feeds = [feed | {"keep": noise(1, 1, 16, 16, seed=i) > 0} for i, feed in enumerate(samples())]
    model = network(tail="p = Conv(e, w4) y = Where(keep, p, mask)", mask=mask)
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("keep", onnx.TensorProto.BOOL, (1, 1, 16, 16))
    )
    result = narrow(model, 0.004, calibration=feeds)
    got, wanted = (
        outputs(InferenceSession(model, result.config), feeds),
        outputs(reference_session(model), feeds),
    )
    error = np.sqrt(np.mean((got - wanted)[wanted != mask] ** 2)) / wanted[wanted != mask].std()
    assert 0 < error <= 1.01 * result.precision_error <= 0.0041


def with_nan():
    x = samples(1)[0]["x"]
    x[0, 3, 8, 8] = np.nan
    return x


UNLIKE = {"white": np.full(SHAPE, 2.4, np.float32), "bytes": np.abs(noise(*SHAPE)) * 60, "nan": with_nan()}


@pytest.mark.parametrize("kind", UNLIKE)
def test_an_input_unlike_the_samples_runs_in_float32(kind, tmp_path):
    config = narrow(network(), 0.05, output=tmp_path / "c.json").config
    session, feed = InferenceSession(network(), config), {"x": UNLIKE[kind]}
    usual = session.run(None, samples(1, 50)[0])[0]
    onnx.save(network(), tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", **feed)
    command(tmp_path, "run", "m.onnx", "--config", "c.json", "-i", "in.npz", "-o", "out.npz")
    command(tmp_path, "compile", "m.onnx", "--config", "c.json", "-o", "libm.so")
    command(tmp_path, "run", "libm.so", "-i", "in.npz", "-o", "library.npz")
    wanted = reference_session(network()).run(None, feed)[0]
    is_spoilt = np.zeros(wanted.shape, bool)
    is_spoilt[..., 6:11, 6:11] = kind == "nan"
    for got in (
        session.run(None, feed)[0],
        *(np.load(tmp_path / name)["y"] for name in ("out.npz", "library.npz")),
    ):
        np.testing.assert_array_equal(np.isnan(got), is_spoilt)
        np.testing.assert_allclose(got[~is_spoilt], wanted[~is_spoilt], atol=1e-4 * np.nanmax(wanted))
    np.testing.assert_array_equal(session.run(None, samples(1, 50)[0])[0], usual)
    assert error_of(network(), config, samples(3, 50)) > 1e-4


def test_one_white_picture_in_a_batch_is_enough_for_float32():
    model = open_model("float[n, 16, 16, 16] x", "y = Conv(x, w)", w=weights(32, 16, 3, 3, seed=0))
    feeds = [{"x": noise(1 + i % 3, *SHAPE[1:], seed=i)} for i in range(9)]
    session = InferenceSession(model, narrow(model, 1, calibration=feeds, pins={"y": "int8"}).config)
    feed = {"x": noise(8, *SHAPE[1:])}
    feed["x"][5] = 2.4
    assert_right(session, model, feed)


BRANCHES_AND_A_LOOP = """a = MatMul(x, w0)
    b = If(wide) <then_branch = t () => (float[?, 64] p) { p = MatMul(a, w1) },
                  else_branch = e () => (float[?, 64] q) { q = MatMul(a, w2) }>
    y = Loop(turns, , b) <body = turn (int64 i, bool go, float[?, 64] v) => (bool on, float[?, 64] u) {
        on = Identity(go) m = MatMul(v, w3) u = Tanh(m) }>"""


@pytest.mark.parametrize("takes_both", [True, False])
def test_branches_and_loops_on_samples_of_mixed_shapes(takes_both):
    learned = {f"w{i}": noise(64, 64, seed=i) / 8 for i in range(4)}
    model = open_model("float[n, 64] x, bool wide, int64 turns", BRANCHES_AND_A_LOOP, **learned)

    def feed(i, wide):
        return {"x": noise(70 + 9 * i, 64, seed=i), "wide": np.array(wide), "turns": np.array(1 + i % 3)}

    feeds = [feed(i, i % 2 == 0 or not takes_both) for i in range(12)]
    pins = {"a": "int16", "u": "int8", "p": "int8"} | ({"q": "int8"} if takes_both else {})
    result = narrow(model, 0.06, calibration=feeds, pins=pins)
    assert encodings(result.config) == {"q": "fp32"} | pins
    session = InferenceSession(model, result.config)
    for other in (feed(40, True), feed(50, False)):
        got, wanted = session.run(None, other)[0], reference_session(model).run(None, other)[0]
        assert 1e-3 < (got - wanted).std() / wanted.std() < 0.075


def test_a_sample_with_nan_is_refused_before_a_loop_can_spin_on_it():
    countdown = """y = Loop("", goes_on, x) <body = turn (int64 i, bool c, float a) => (bool d, float e) {
        e = Sub(a, one) ended = Less(e, one) d = Not(ended) }>"""
    model = open_model("float x, bool goes_on", countdown, one=1.0)
    feeds = [{"x": np.float32(x), "goes_on": np.array(True)} for x in (2, 3, 4, np.nan, 5, 6, 7)]
    with pytest.raises(InputError, match=r"sample 3.*NaN"):
        narrow(model, 0.02, calibration=feeds)


def test_a_metric_of_ones_own_decides():
    seen = []

    def largest_change(numbers, got, expected):
        seen.append(numbers)
        return max(np.abs(a["y"] - b["y"]).max() for a, b in zip(got, expected, strict=True))

    result = narrow(network(), 0.02, metric=largest_change)
    change = outputs(InferenceSession(network(), result.config), samples()) - outputs(
        reference_session(network()), samples()
    )
    assert result.precision_error == pytest.approx(np.abs(change).max(), abs=1e-3)
    assert 0 < result.precision_error <= 0.02
    assert seen[:2] == [list(range(2, 18, 3)), list(range(18))]


def test_a_narrow_config_is_refused_for_retrained_weights():
    with pytest.raises(InputError, match="calibrate again"):
        InferenceSession(network(seed=9), narrow(network(), 0.1).config)


@pytest.mark.parametrize(("key", "value"), [("factors", [1]), ("high", 0), ("name", "other"), ("means", "x")])
def test_damaged_scales_are_refused(key, value):
    config = json.loads(narrow(network(), 0.1).config)
    config["precision"]["scales"][0][key] = value
    with pytest.raises(InputError, match=r"scales|must be"):
        InferenceSession(network(), json.dumps(config))


@pytest.mark.parametrize(
    ("calibration", "cause"),
    [
        ([], "needs samples"),
        (samples(3), "too few"),
        (samples(1) * 20, "all alike"),
        ([*samples(), {"x": np.full(SHAPE, np.nan, np.float32)}], "sample 18.*NaN"),
        ([*samples(), {"x": noise(1, 16, 8, 8)}], "sample 18.*wrong shape"),
        (samples()[0], "must map"),
    ],
)
def test_bad_samples_name_their_cause(calibration, cause):
    with pytest.raises(InputError, match=cause):
        narrow(network(), 0.02, calibration=calibration)


# Where one sample causes nearly all of the error, the standard error is as large as the mean. A sharp
# softmax has its error in a few outliers, which get the largest margin.
@pytest.mark.parametrize(
    ("last", "first_scale", "margin"), [("Identity", 1, 1), ("Identity", 100, 3**0.5), ("Softmax", 1, 2)]
)
def test_the_margin_grows_with_unequal_samples_and_with_outliers(last, first_scale, margin):
    feeds = [{"x": noise(1, 8, 256, seed=i) * np.float32(1 if i else first_scale)} for i in range(18)]
    model = model_for(f"m = MatMul(x, w)  y = {last}(m)", feeds[0], w=noise(256, 64))
    options = {"calibration": feeds, "pins": {"m": "int8-rows"}}
    config = narrow(model, 1, **options).config
    error = error_of(model, config, feeds)
    with pytest.raises(InputError, match="miss the error budget"):
        narrow(model, 0.95 * margin * error, **options)
    assert encodings(narrow(model, 1.2 * margin * error, **options).config) == {"m": "int8-rows"}


# With 12 samples, room for one request with four times the usual error multiplies the error by about 1.55.
def test_an_error_that_lies_in_few_places_leaves_room_for_a_hard_request():
    inputs = "float[1024, 64] x, float[1024, 256] mask"
    model = open_model(inputs, "m = MatMul(x, w) y = Mul(m, mask)", w=noise(64, 256) / 8)
    feeds = [
        {"x": noise(1024, 64, seed=i), "mask": np.float32(noise(1024, 256, seed=12 + i) > 2.5)}
        for i in range(12)
    ]
    options = {"calibration": feeds, "pins": {"y": "int8-rows"}}
    error = narrow(model, 10, **options).precision_error
    with pytest.raises(InputError, match="miss the error budget"):
        narrow(model, 1.35 * error, **options)
    assert encodings(narrow(model, 1.75 * error, **options).config) == {"y": "int8-rows"}


def test_pins_that_cannot_hold_say_why(tmp_path):
    for pins, cause in [
        ({"s": "int16-4x4"}, "3x3"),
        ({"nobody": "fp32"}, "no node"),
        ({"b": "int8"}, "miss"),
    ]:
        with pytest.raises(InputError, match=cause):
            narrow(network(), 1e-4, pins=pins, output=tmp_path / "c.json")
    assert not (tmp_path / "c.json").exists()


def test_the_command_line_from_samples_to_a_library_for_another_cpu(tmp_path):
    onnx.save(network(), tmp_path / "m.onnx")
    np.savez(tmp_path / "s.npz", x=np.stack([feed["x"] for feed in samples()]))
    assert "--calibration" in command(tmp_path, "m.onnx", "--max-error", 0.05, status=2).stderr
    flags = ["--max-error", 0.05, "--calibration", "s.npz", "--pin", "wide=fp32", "--pin", "b=int16-4x4"]
    done = command(tmp_path, "m.onnx", *flags, "--trials", 30, "--json", "--report", "r.html")
    summary = json.loads(done.stdout)
    assert 0 < summary["precision_error"] <= 0.05
    assert summary["failures"] == 0
    assert sum(summary["encodings"].values()) == pytest.approx(1)
    assert '"trade":[[' in (tmp_path / "r.html").read_text()
    assert "it is pinned" in command(tmp_path, "explain", "m.onnx", "--config", "m.best.json").stdout

    command(tmp_path, "compile", "m.onnx", "--config", "m.best.json", "--mcpu", "x86-64", "-o", "libm.so")
    np.savez(tmp_path / "in.npz", **samples(1)[0])
    command(tmp_path, "run", "libm.so", "--inputs", "in.npz", "--outputs", "out.npz")
    wanted = outputs(reference_session(network()), samples(1))[0]
    assert (
        1e-4
        < np.sqrt(np.mean((np.load(tmp_path / "out.npz")["y"] - wanted) ** 2)) / wanted.std()
        < 1.25 * 0.05
    )
