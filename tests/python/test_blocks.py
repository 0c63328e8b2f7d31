"""Weights that are quantised in blocks: in files, and as encodings under a budget."""

import json
import re

import numpy as np
import onnx
import pytest
from emulator import run_on_arm
from graph_tune import InferenceSession, InputError, tune
from models import assert_right, command, contrib, noise, open_model, reference_session
from onnx import TensorProto, helper
from sessions import session_of, settings_with


def codes(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def n_bits(depth=96, bits=4, size=32, zeros=None, level=0, dtype=np.float32, n=37, **replaced):
    count = -(-depth // size)
    weights = {
        "w": codes(n, count, size * bits // 8),
        "s": dtype(noise(n, count) / 9),
        "bias": dtype(noise(n)),
    }
    if zeros:
        packed = codes(n, -(-count * bits // 8), seed=1)
        weights["z"] = packed if zeros == "packed" else dtype(7 + noise(n, count))
    node = f"""y = com.microsoft.MatMulNBits <K = {depth}, N = {n}, bits = {bits}, block_size = {size},
        accuracy_level = {level}> (x, w, s, {"z" if zeros else ""}, , bias)"""
    return contrib(
        f"{'float' if dtype == np.float32 else 'float16'}[1, rows, {depth}] x", node, **weights | replaced
    )


def error_of(model, feed):
    (got,), (wanted,) = InferenceSession(model).run(None, feed), reference_session(model).run(None, feed)
    assert got.dtype == wanted.dtype
    return np.abs(np.float32(got) - wanted).max() / np.abs(wanted).max()


@pytest.mark.parametrize(
    ("depth", "bits", "size", "zeros"),
    [
        (96, 4, 32, None),
        (72, 4, 16, "packed"),
        (200, 4, 128, "floats"),
        (96, 8, 64, "packed"),
        (32, 8, 32, None),
    ],
)
@pytest.mark.parametrize(("level", "most"), [(0, 1e-5), (4, 0.02)])
def test_matmul_n_bits(depth, bits, size, zeros, level, most):
    model = n_bits(depth, bits, size, zeros, level)
    assert error_of(model, {"x": noise(1, 1 + depth % 11, depth)}) < most


@pytest.mark.parametrize("cpu", ["neoverse-n1", "cortex-a72"])
@pytest.mark.parametrize(
    ("bits", "size", "zeros", "level"),
    [(4, 32, None, 4), (4, 16, "packed", 4), (8, 32, "packed", 4), (4, 32, None, 0)],
)
def test_arm_gives_the_same_products(cpu, bits, size, zeros, level, tmp_path):
    model, x = n_bits(96, bits, size, zeros, level), noise(1, 5, 96)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 5
    onnx.save(model, tmp_path / "m.onnx")
    got = np.frombuffer(run_on_arm(tmp_path, "m.onnx", cpu, cpu, x.tobytes()).stdout, np.float32, 5 * 37)
    np.testing.assert_allclose(got, InferenceSession(model).run(None, {"x": x})[0].ravel(), atol=1e-3)


def test_a_float16_model():
    assert error_of(n_bits(dtype=np.float16), {"x": np.float16(noise(1, 5, 96))}) < 5e-3


@pytest.mark.parametrize(
    ("last", "fits"), [(2.0**-24, True), (2.0**-25, False), (65536, False), (0.1, False)]
)
def test_scales_are_kept_in_float16_only_if_none_changes(last, fits):
    scales = np.float32(np.float16(noise(37, 64) / 9))
    scales[-1] = last
    model = n_bits(2048, s=scales, bias=np.zeros(37, np.float32))
    feed = {"x": noise(1, 1, 2048)}
    (got,), (wanted,) = InferenceSession(model).run(None, feed), reference_session(model).run(None, feed)
    assert got[0, 0, -1] == pytest.approx(wanted[0, 0, -1], rel=1e-3)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 1
    assert ("b32 f16" in computations(tune(model, budget=0).config)) == fits


@pytest.mark.parametrize("level", [0, 4])
def test_a_prompt_and_a_token_share_their_weights(level):
    model = n_bits(4096, level=level, n=133)
    config = tune(model, dims={"rows": (1, 512)}, budget=0).config
    schedules = re.findall(r'"direct [^"]*"', config)
    (sections,) = {tuple(re.findall(r"sections=\d+", schedule)) for schedule in schedules}
    assert sections or '"znver5"' in config  # Zen 5 reads one stream faster than several
    session, reference = InferenceSession(model), reference_session(model)
    for rows in (1, 200, 2, 1, 9):
        feed = {"x": noise(1, rows, 4096, seed=rows)}
        (got,), (wanted,) = session.run(None, feed), reference.run(None, feed)
        assert np.abs(got - wanted).max() < (0.02 if level else 1e-4) * np.abs(wanted).max()


@pytest.mark.parametrize("wrong", [{"w": codes(37, 3, 15)}, {"s": noise(37, 2)}])
def test_a_packed_tensor_of_the_wrong_size_is_a_bad_file(wrong):
    with pytest.raises(InputError, match="must have"):
        InferenceSession(n_bits(**wrong)).run(None, {"x": noise(1, 2, 96)})


def nibbles(name, element_type, *shape):
    return helper.make_tensor(name, element_type, shape, codes((np.prod(shape) + 1) // 2).tobytes(), raw=True)


@pytest.mark.parametrize("kind", ["4", "8", "4 with zero points", "int4"])
def test_gather_block_quantized(kind):
    bits = 8 if kind == "8" else 4
    weights = {"s": noise(20, 3)} | ({} if kind == "int4" else {"w": codes(20, 6 * bits)})
    weights |= {"z": codes(20, 2, seed=1)} if "zero" in kind else {}
    node = f"""y = com.microsoft.GatherBlockQuantized <bits = {bits}, block_size = 16>
        (w, ids, s{", z" * ("z" in weights)})"""
    model = contrib("int64[1, n] ids", node, **weights)
    if kind == "int4":
        model.graph.initializer.append(nibbles("w", TensorProto.INT4, 20, 48))
    assert_right(InferenceSession(model), model, {"ids": np.array([[3, 19, -1, 0]])})


def computations(config):
    return " ".join(node.get("computation", "") for node in json.loads(config)["nodes"])


@pytest.mark.parametrize("element_type", [TensorProto.INT4, TensorProto.UINT4])
def test_dequantised_nibbles_stay_in_four_bits(element_type):
    nodes = "d = DequantizeLinear <axis = 0, block_size = 32> (w, s, z) y = MatMul(x, d)"
    model = open_model("float[5, 64] x", nodes, opset=21, s=noise(2, 21))
    model.graph.initializer.extend([nibbles("w", element_type, 64, 21), nibbles("z", element_type, 2, 21)])
    config = tune(model, budget=0).config
    assert "f32*u4 b32" in computations(config)
    feed = {"x": noise(5, 64)}
    # ONNX Runtime would round the data to int8.
    model.graph.output.append(helper.make_empty_tensor_value_info("d"))
    _, weights = reference_session(model).run(None, feed)
    del model.graph.output[1]
    np.testing.assert_allclose(
        InferenceSession(model, config).run(None, feed)[0], feed["x"] @ weights, atol=1e-3
    )


@pytest.mark.usefixtures("with_provider")
def test_the_provider_takes_weights_of_int4():
    node = "y = com.microsoft.GatherBlockQuantized <block_size = 16> (w, ids, s)"
    model = contrib("int64[1, n] ids", node, s=noise(20, 3))
    model.graph.initializer.append(nibbles("w", TensorProto.INT4, 20, 48))
    settings = settings_with({"session.disable_cpu_ep_fallback": "1"})
    assert_right(session_of(model, settings=settings, by_hand=True), model, {"ids": np.array([[3, 19, 0]])})


def test_inspect_counts_the_products_that_are_unsupported(tmp_path):
    onnx.save(n_bits(bits=2), tmp_path / "m.onnx")
    report = command(tmp_path, "inspect", "m.onnx", "--json", status=3).stdout
    assert json.loads(report)["supported_share"] < 0.01


def divergence(got, wanted):
    got, wanted = (x - np.log(np.exp(np.float64(x)).sum(-1, keepdims=True)) for x in (got, wanted))
    return (np.exp(wanted) * (wanted - got)).sum(-1).mean()


@pytest.mark.parametrize(
    ("encoding", "most"),
    [("int8-blocks", 1e-4), ("int6-blocks", 1.5e-3), ("int5-blocks", 5e-3), ("int4-blocks", 0.02)],
)
def test_block_encodings_under_a_divergence(encoding, most):
    model = open_model("float[1, 4, 128] x", "logits = MatMul(x, w)", ("logits",), w=noise(128, 50) / 12)
    feeds = [{"x": noise(1, 4, 128, seed=i)} for i in range(9)]
    options = {"calibration": feeds, "budget": 0, "metric": "kl"}
    result = tune(model, max_error=most, pins={"logits": encoding}, **options)
    got, wanted = (
        np.stack([session.run(None, feed)[0] for feed in feeds])
        for session in (InferenceSession(model, result.config), reference_session(model))
    )
    assert most / 30 < divergence(got, wanted) <= 1.01 * result.precision_error <= most
    assert tune(model, max_error=most / 100, **options).encodings.get(encoding, 0) == 0


@pytest.mark.parametrize("size", [1e-6, 1e-4, 1e3])
def test_weights_of_any_usual_size_keep_their_float16_scales(size):
    model = open_model("float[1, 4, 128] x", "y = MatMul(x, w)", w=noise(128, 50) * np.float32(size))
    feeds = [{"x": noise(1, 4, 128, seed=i)} for i in range(9)]
    result = tune(model, max_error=0.03, calibration=feeds, budget=0, pins={"y": "int8-blocks"})
    assert 0 < result.precision_error < (0.03 if size < 1e-5 else 0.011)


def test_the_report_has_tokens_a_second_against_the_divergence(tmp_path):
    model = open_model("float[1, 4, 128] x", "logits = MatMul(x, w)", ("logits",), w=noise(128, 5000) / 12)
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "s.npz", x=noise(9, 1, 4, 128))
    flags = ["--metric", "kl", "--max-error", 0.05, "--calibration", "s.npz", "--pin", "logits=int8-blocks"]
    command(tmp_path, "m.onnx", *flags, "--budget", 0, "--report", "r.html")
    precision = json.loads((tmp_path / "m.best.json").read_text())["precision"]
    assert precision["trade"][-1]["error"] == pytest.approx(precision["error"], rel=0.3)
    assert precision["tokens"] == 4
    assert '"tokens":4' in (tmp_path / "r.html").read_text()


def test_weights_are_rounded_with_the_samples_and_stored_beside_the_config(tmp_path):
    model = open_model("float[1, 16, 128] x", "y = MatMul(x, w)", w=noise(128, 300) / 12)
    mixing = noise(128, 128, seed=1) * 0.95 ** np.arange(128, dtype=np.float32)[:, None]
    feeds = [{"x": noise(1, 16, 128, seed=i) @ mixing} for i in range(61)]
    options = {"calibration": feeds[1:], "budget": 0, "max_error": 0.5, "pins": {"y": "int4-blocks"}}
    (tmp_path / "a").mkdir()
    plain, stored = tune(model, **options), tune(model, output=tmp_path / "a/c.json", **options)
    wanted = reference_session(model).run(None, feeds[0])[0]

    def error(config):
        return (InferenceSession(model, config).run(None, feeds[0])[0] - wanted).std()

    good = error(stored)
    assert good < 0.6 * error(plain)
    precision = json.loads(stored.config)["precision"]
    assert precision["trade"][-1]["error"] == pytest.approx(precision["error"], rel=0.1)
    (tmp_path / "link.json").symlink_to(tmp_path / "a/c.json")
    assert error(tmp_path / "link.json") == good
    folder = (tmp_path / "a").rename(tmp_path / "b")
    assert error(folder / "c.json") == good
    (file,) = folder.glob("c.*.npz")
    np.savez(file, **{name: value + 1 for name, value in np.load(file).items()})
    with pytest.raises(InputError, match="other weights"):
        error(folder / "c.json")
    file.unlink()
    with pytest.raises(InputError, match="rounded weights are missing"):
        error(folder / "c.json")


# One sample causes nearly all of the error, which the margin then multiplies by more than 1.5.
# The first sample calibrates, and the third is held out.
@pytest.mark.parametrize("hard", [0, 2])
def test_weights_that_are_fitted_to_the_samples_leave_a_margin(hard, tmp_path):
    w = noise(128, 300) / 12
    w[64:] = np.sign(w[64:]) / 12  # four bits hold these rows well
    model = open_model("float[1, 16, 128] x", "y = MatMul(x, w)", w=w)
    feeds = [{"x": noise(1, 16, 128, seed=i)} for i in range(18)]
    for i, feed in enumerate(feeds):
        feed["x"][..., :64] *= 3 if i == hard else 0
    options = {"calibration": feeds, "budget": 0, "pins": {"y": "int4-blocks"}}
    config = tune(model, max_error=10, output=tmp_path / "a.json", **options).config
    error = json.loads(config)["precision"]["error"]
    with pytest.raises(InputError, match="miss the error budget"):
        tune(model, max_error=1.3 * error, output=tmp_path / "b.json", **options)
    tune(model, max_error=2.1 * error, output=tmp_path / "c.json", **options)


def test_the_error_of_fitted_weights_is_that_on_the_held_out_samples_of_the_worst_size(tmp_path):
    w = noise(128, 300) / 12
    model = open_model("float[1, rows, 128] x", "y = MatMul(x, w)", w=w)
    # GPTQ all but cancels the error of the few short samples that it sees, since they are loud.
    feeds = [{"x": noise(1, 1, 128, seed=i) * np.float32(100)} for i in range(9)]
    feeds += [{"x": noise(1, 64, 128, seed=9 + i)} for i in range(9)]
    options = {"calibration": feeds, "budget": 0, "pins": {"y": "int4-blocks"}}
    config = tune(model, max_error=10, output=tmp_path / "a.json", **options).config
    session = InferenceSession(model, tmp_path / "a.json")
    spread = np.concatenate([feed["x"][0] @ w for feed in feeds]).std()
    unseen = np.array([session.run(None, feed)[0] - feed["x"] @ w for feed in feeds[2:9:3]])
    error = np.sqrt(np.mean(unseen**2)) / spread
    assert json.loads(config)["precision"]["error"] == pytest.approx(error, rel=0.1)


def test_a_refused_tuning_leaves_no_rounded_weights_behind(tmp_path):
    model = open_model("float[1, 16, 128] x", "y = MatMul(x, w)", w=noise(128, 300) / 12)
    feeds = [{"x": noise(1, 16, 128, seed=i)} for i in range(9)]
    tune(model, budget=1, trials=2, output=tmp_path / "c.json")
    with pytest.raises(InputError, match="estimates would replace"):
        tune(
            model,
            calibration=feeds,
            budget=0,
            max_error=0.5,
            pins={"y": "int4-blocks"},
            output=tmp_path / "c.json",
        )
    assert [path.name for path in tmp_path.iterdir()] == ["c.json"]
