"""Rewrites that save work: rows that nobody reads, group norms in any layout, and a limit on memory."""

import json

import graph_tune
import numpy as np
import onnx
import pytest
from graph_tune import InferenceSession, InputError
from models import assert_right, command, deep_convnet, noise, open_model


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
    assert "the smallest takes" in command(tmp_path, "m.onnx", "--budget", 0, "--max-memory", "9K", status=2).stderr
    assert "such as 60M" in command(tmp_path, "m.onnx", "--max-memory", "lots", status=2).stderr


def test_steps_have_the_names_that_users_know(tmp_path):
    nodes = "e = Gather(table, ids) n = LayerNormalization(e, gain) y = Softmax(n)"
    model = open_model("int64[5] ids", nodes, outputs=("y", "n"), table=noise(1000, 16), gain=noise(16))
    steps = steps_of(tmp_path, model)
    assert [step["title"] for step in steps] == ["gather 1000x16", "layer norm 5x16", "softmax 5x16"]
    assert steps[0]["bytes"] == 2 * 5 * 16 * 4 + 5 * 8
