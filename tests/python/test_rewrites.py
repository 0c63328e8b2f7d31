"""Rewrites that save work: rows that nobody reads, group norms in any layout, and a limit on memory."""

import json

import graph_tune
import numpy as np
import onnx
import pytest
from graph_tune import InferenceSession, InputError
from models import assert_right, command, deep_convnet, noise, open_model, with_schedule


def steps_of(folder, model, *flags):
    onnx.save(model, folder / "m.onnx")
    timed = command(folder, "bench", "m.onnx", "--profile", "--json", "--repeat", 1, *flags)
    return json.loads(timed.stdout)["steps"]


def classifier(length, token):
    nodes = """q = MatMul(x, wq) k = Transpose <perm = [0, 2, 1]> (x) s = MatMul(q, k) p = Softmax(s)
               a = MatMul(p, x) r = Add(a, x) n = LayerNormalization(r, gain)
               up = MatMul(n, w1) g = Gelu(up) down = MatMul(g, w2) sum = Add(down, n)
               out = LayerNormalization(sum, gain) y = Gather <axis = 1> (out, token)"""
    weights = {"wq": noise(16, 16) / 16, "w1": noise(16, 48) / 4, "w2": noise(48, 16) / 7, "gain": noise(16)}
    return open_model(f"float[2, {length}, 16] x", nodes, token=token, **weights)


@pytest.mark.parametrize("token", [0, 3, -1])
@pytest.mark.parametrize("length", [20, "length"])
def test_a_classifier_computes_only_the_token_that_it_reads(tmp_path, length, token):
    model = classifier(length, token)
    assert_right(InferenceSession(model), model, {"x": noise(2, 20, 16)})
    flags = ["--dim", "length=8:32"] if length == "length" else []
    products = [s["computation"] for s in steps_of(tmp_path, model, *flags) if "matmul" in s["computation"]]
    assert products
    assert all(product.split()[1].startswith("2x1x") for product in products), products


def test_a_token_beyond_the_length_is_an_error():
    with pytest.raises(InputError, match="index 3 is out of range"):
        InferenceSession(classifier("length", 3)).run(None, {"x": noise(2, 3, 16)})


@pytest.mark.parametrize("groups", [1, 4, 32])
@pytest.mark.parametrize("offset", [0, 1000])
def test_a_group_norm_keeps_the_layout_of_its_image(tmp_path, groups, offset):
    nodes = """a = Conv(x, w, offset) size = Shape(a) flat = Reshape(a, grouped)
               n = InstanceNormalization(flat, scale, bias) b = Reshape(n, size) y = Conv(b, w)"""
    weights = {"w": noise(32, 32, 1, 1) / 6, "scale": noise(groups), "bias": noise(groups, seed=1)}
    weights["offset"] = np.full(32, offset, np.float32)
    model = open_model("float[2, 32, 9, 7] x", nodes, grouped=[0, groups, -1], **weights)
    config = graph_tune.tune(model, budget=0, desired_layout="NHWC", output=tmp_path / "c.json")
    x = noise(2, 32, 9, 7)
    a = np.einsum("oi,nihw->nohw", np.float64(weights["w"][:, :, 0, 0]), x).reshape(2, groups, -1)
    normal = (a - a.mean(2, keepdims=True)) / np.sqrt(a.var(2, keepdims=True) + 1e-5)
    b = (normal * weights["scale"][:, None] + weights["bias"][:, None]).reshape(x.shape)
    expected = np.einsum("oi,nihw->nohw", weights["w"][:, :, 0, 0], b)
    np.testing.assert_allclose(InferenceSession(model, config).run(None, {"x": x})[0], expected, atol=3e-3)
    moves = [s for s in steps_of(tmp_path, model, "--config", "c.json") if s["title"] == "transform 2x32x9x7"]
    assert len(moves) <= 1  # of the output


def test_a_limit_on_memory_is_kept_or_refused(tmp_path):
    onnx.save(deep_convnet(channels=64), tmp_path / "m.onnx")

    def memory(*flags):
        command(tmp_path, "m.onnx", "--budget", 0, *flags)
        timed = command(tmp_path, "bench", "m.onnx", "--config", "m.best.json", "--json", "--repeat", 1)
        return sum(json.loads(timed.stdout)[part] for part in ("weights_bytes", "arena_bytes"))

    most, least = memory(), memory("--no-winograd")
    assert least < memory("--max-memory", (most + least) // 2) <= (most + least) // 2
    assert (
        "the smallest takes"
        in command(tmp_path, "m.onnx", "--budget", 0, "--max-memory", "9K", status=2).stderr
    )
    assert "such as 60M" in command(tmp_path, "m.onnx", "--max-memory", "lots", status=2).stderr


def test_steps_have_the_names_that_users_know(tmp_path):
    nodes = "e = Gather(table, ids) n = LayerNormalization(e, gain) y = Softmax(n)"
    model = open_model("int64[5] ids", nodes, outputs=("y", "n"), table=noise(1000, 16), gain=noise(16))
    steps = steps_of(tmp_path, model)
    assert [step["title"] for step in steps] == ["gather 1000x16", "layer norm 5x16", "softmax 5x16"]
    assert steps[0]["bytes"] == 2 * 5 * 16 * 4 + 5 * 8


PAIRS = "direct pixels=5 vectors=2 unroll=4 paired=1"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "NCHW16c"])
@pytest.mark.parametrize(
    "schedule",
    [
        f"{PAIRS} pixel_block=2 lookahead=7; pixel_splits=2",
        f"{PAIRS}; channel_splits=3",
    ],
)
def test_pairs_give_a_convolution_at_any_size(layout, schedule):
    weights = {"w": noise(160, 128, 1, 1) / 11, "bias": noise(160)}
    inputs = "float[n, 128, h, w] x, float[n, 160, h, 1] rows"
    model = open_model(inputs, "a = Conv(x, w, bias) b = Add(a, rows) y = Tanh(b)", **weights)
    session = with_schedule(model, schedule, dims={"h": (4, 9), "w": (4, 9)}, desired_layout=layout)
    for n, h, w in [(1, 7, 7), (3, 1, 1), (2, 2, 31)]:
        assert_right(session, model, {"x": noise(n, 128, h, w), "rows": noise(n, 160, h, 1)})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("side", "stride", "schedule"),
    [
        (1, 2, f"{PAIRS} pixel_block=2"),
        (3, 1, "winograd pixels=5 vectors=2 unroll=4 tile_h=4 tile_w=4 paired=1"),
    ],
)
def test_pairs_give_a_convolution_with_a_window_at_any_size(side, stride, schedule):
    body = f"y = Conv<strides=[{stride}, {stride}]>(x, weights)"
    model = open_model("float[n, 26, h, w] x", body, weights=noise(40, 26, side, side))
    session = with_schedule(model, f"{schedule}; pixel_splits=2", dims={"h": (4, 9), "w": (4, 9)})
    for n, h, w in [(1, 7, 7), (3, 3, 3), (2, 4, 31)]:
        assert_right(session, model, {"x": noise(n, 26, h, w)})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_wild_value_stays_in_its_own_row(value):
    model = open_model("float[2, 33, 128] x", "y = MatMul(x, w)", w=noise(128, 192) / 11)
    session, x = with_schedule(model, PAIRS), noise(2, 33, 128)
    assert_right(session, model, {"x": x})
    clean = session.run(None, {"x": x})[0]
    x[0, 5, 7] = value
    others = np.arange(66).reshape(2, 33) != 5
    np.testing.assert_allclose(session.run(None, {"x": x})[0][others], clean[others], atol=1e-4)


@pytest.mark.parametrize("size", [40, 256])
@pytest.mark.parametrize("product", ["MatMul", "Conv"])
def test_zeros_ahead_of_a_comparison_stay_zeros(product, size):
    x, w = noise(1, size, 16, size), noise(size, size)
    x[..., ::2, :] = 0
    w = w[..., None, None] if product == "Conv" else w
    model = open_model(
        f"float[1, {size}, 16, {size}] x", f"a = {product}(x, w) y = Equal(a, zero)", w=w, zero=0.0
    )
    assert InferenceSession(model).run(None, {"x": x})[0][..., ::2, :].all()
    with pytest.warns(graph_tune.GraphTuneWarning, match="default schedule"):
        with_schedule(model, PAIRS)
