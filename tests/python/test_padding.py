"""Transformers run on the real tokens of a padded batch alone."""

import json

import numpy as np
import onnx
import pytest
from graph_tune import InferenceSession, InputError, tune
from models import assert_right, command, noise, open_model, reference_session
from sessions import session_of

WIDTH = 32
MASKS = {
    "added": "f = Cast <to = 1> (wide) g = Sub(one, f) bias = Mul(g, low)",
    "mild": "f = Cast <to = 1> (wide) g = Sub(one, f) bias = Mul(g, mild)",
    "causal": """length = Shape <start = 1> (mask) size = Concat <axis = 0> (length, length)
        all = ConstantOfShape <value = bool[1] {1}> (size) causal = Trilu <upper = 0> (all)
        keys = Cast <to = 9> (wide) both = And(causal, keys) bias = Where(both, zero, low)""",
}
HEADS = {
    "first token": "row = Gather <axis = 1> (x2, first) y = MatMul(row, head)",
    "masked mean": """m = Unsqueeze(mask, last) weights = Cast <to = 1> (m) kept = Mul(x2, weights)
        y = ReduceSum <keepdims = 0> (kept, along)""",
    "plain mean": "y = ReduceMean <keepdims = 0> (x2, along)",
    "all tokens": "y = Identity(x2)",
}


def layer(i):
    parts = " ".join(
        f"""{p}{i} = MatMul(x{i}, w{p}{i}) r{p}{i} = Reshape({p}{i}, split)
        t{p}{i} = Transpose <perm = [0, 2, {"3, 1" if p == "k" else "1, 3"}]> (r{p}{i})"""
        for p in "qkv"
    )
    return f"""{parts} p{i} = MatMul(tq{i}, tk{i}) s{i} = Add(p{i}, bias) a{i} = Softmax(s{i})
        c{i} = MatMul(a{i}, tv{i}) d{i} = Transpose <perm = [0, 2, 1, 3]> (c{i}) e{i} = Reshape(d{i}, join)
        o{i} = MatMul(e{i}, wo{i}) u{i} = Add(o{i}, x{i}) x{i + 1} = LayerNormalization(u{i}, gain)"""


def encoder(head, mask="added", sizes="batch, length"):
    nodes = f"""x0 = Gather(table, ids) wide = Unsqueeze(mask, middle) {MASKS[mask]}
        {layer(0)} {layer(1)} {HEADS[head]}"""
    weights = {f"w{p}{i}": noise(WIDTH, WIDTH, seed=ord(p) + i) / 8 for p in "qkvo" for i in range(2)}
    weights |= {"table": noise(50, WIDTH), "gain": noise(WIDTH), "head": noise(WIDTH, 3)}
    weights |= {"one": 1.0, "zero": 0.0, "low": float(np.finfo(np.float32).min), "mild": -1e4}
    lists = {
        "middle": [1, 2],
        "split": [0, 0, 2, 16],
        "join": [0, 0, -1],
        "first": 0,
        "last": [2],
        "along": [1],
    }
    return open_model(f"int64[{sizes}] ids, int64[{sizes}] mask", nodes, **weights, **lists)


def batch(length=40, seed=0, hard=True):
    """Padded on the right, on the left, with holes, not at all, and wholly."""
    random, places = np.random.default_rng(seed), np.arange(length)
    rows = [places < random.integers(1, length + 1), places >= 0]
    if hard:
        rows += [places >= length // 2, random.random(length) < 0.5, places < 0]
    return {"ids": random.integers(0, 50, (len(rows), length)), "mask": np.int64(rows)}


def is_packed(model, **options):
    config = tune(model, budget=0, dims={"batch": (1, 8), "length": (4, 64)}, threads=1, **options).config
    return any("packed" in node.get("computation", "") for node in json.loads(config)["nodes"])


@pytest.mark.parametrize(
    ("head", "mask", "packs"),
    [
        ("first token", "added", True),
        ("first token", "causal", True),
        ("masked mean", "added", True),
        ("plain mean", "added", False),
        ("all tokens", "added", False),
    ],
)
def test_rows_are_dropped_only_where_no_output_needs_them(head, mask, packs):
    model = encoder(head, mask)
    assert is_packed(model) == packs
    session = InferenceSession(model)
    for seed, length in enumerate([40, 1, 130, 7]):
        assert_right(session, model, batch(length, seed))


def test_an_item_keeps_its_padding_if_a_real_token_cannot_see_itself(monkeypatch):
    below = MASKS["causal"].replace("(all)", "(all, minus)")
    monkeypatch.setitem(MASKS, "strict", f"minus = Constant <value_int = -1> () {below}")
    monkeypatch.setitem(MASKS, "bias", "bias = Cast <to = 1> (wide)")
    feed, strict, biased = (
        batch(12, 1, hard=False),
        encoder("masked mean", "strict"),
        encoder("first token", "bias"),
    )
    assert_right(InferenceSession(strict), strict, feed)
    feed["mask"] = np.tile(-9996 - np.arange(12) // 2, (2, 1))
    got, wanted = (s.run(None, feed)[0] for s in (InferenceSession(biased), reference_session(biased)))
    np.testing.assert_allclose(got, wanted, atol=0.02)


def assert_right_and_zeros(got, model, feed, tolerance=1e-4):
    (wanted,) = reference_session(model).run(None, feed)
    np.testing.assert_allclose(
        got, wanted * (feed["mask"] > 0)[..., None], atol=tolerance * np.abs(wanted).max()
    )
    assert not got[feed["mask"] == 0].any()


@pytest.mark.parametrize("mask", MASKS)
def test_padding_gives_zeros_where_nobody_reads(mask):
    model = encoder("all tokens", mask)
    assert is_packed(model, padding="mask")
    session = InferenceSession(model, padding="mask")
    for feed in (batch(), batch(1), batch(100, 1, hard=False)):
        assert_right_and_zeros(session.run(None, feed)[0], model, feed)


def test_padding_at_a_fixed_shape_and_in_a_library(tmp_path):
    model, feed = encoder("all tokens", sizes="5, 40"), batch()
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", **feed)
    command(tmp_path, "compile", "m.onnx", "--padding", "mask", "-o", "libm.so")
    command(tmp_path, "run", "libm.so", "-i", "in.npz", "-o", "out.npz")
    assert_right_and_zeros(np.load(tmp_path / "out.npz")["y"], model, feed)


def test_a_classifier_of_a_fixed_shape_skips_the_padding_that_is_named():
    model = encoder("first token", sizes="5, 40")
    assert " packed" in tune(model, budget=0, padding="mask").config
    assert_right(InferenceSession(model, padding="mask"), model, batch())


def short_request(tokens):
    return {"ids": np.full((1, 200), 7), "mask": np.int64([np.arange(200) < tokens])}


def test_kernels_are_tuned_and_explained_at_the_number_of_real_tokens(tmp_path):
    model = encoder("first token", sizes="1, 200")
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "requests").mkdir()
    for tokens in (9, 11, 30):
        np.savez(tmp_path / f"requests/{tokens}.npz", **short_request(tokens))
    given = ("m.onnx", "--padding", "mask", "--records", "m.log")
    command(tmp_path, *given, "--inputs", "requests", "--trials", 10)
    tuned = (tmp_path / "m.best.json").read_text()
    command(tmp_path, *given, "--budget", 0)  # the records alone lead to the same config
    assert (tmp_path / "m.best.json").read_text() == tuned
    (observed,) = json.loads(tuned)["observed"]
    assert [extent["value"] for extent in observed] == [11]
    assert f"matmul 1x11x{WIDTH}" in command(tmp_path, "explain", *given, "--config", "m.best.json").stdout
    session = InferenceSession(model, config=tmp_path / "m.best.json", padding="mask")
    for tokens in (1, 11, 200):
        assert_right(session, model, short_request(tokens))
    records = (tmp_path / "m.log").read_text()
    (tmp_path / "m.log").write_text(records.replace("symbol", "damage"))
    command(tmp_path, *given, "--budget", 0)
    assert "observed" not in json.loads((tmp_path / "m.best.json").read_text())


def test_a_profile_counts_the_real_tokens(tmp_path):
    onnx.save(encoder("first token", sizes="1, 200"), tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", **short_request(13))
    profile = command(tmp_path, "bench", "m.onnx", "--padding", "mask", "-i", "in.npz", "--profile").stdout
    assert f"matmul 1x13x{WIDTH}" in profile


def test_a_config_names_the_padding_that_it_was_tuned_with(tmp_path):
    onnx.save(encoder("all tokens", sizes="5, 40"), tmp_path / "m.onnx")
    command(tmp_path, "m.onnx", "--padding", "mask", "--budget", 0, "-o", "with.json")
    command(tmp_path, "m.onnx", "--budget", 0, "-o", "without.json")
    run = ("bench", "m.onnx", "--repeat", 1, "--config")
    assert 'name "mask" as padding' in command(tmp_path, *run, "with.json").stderr
    assert (
        "leave the padding option out" in command(tmp_path, *run, "without.json", "--padding", "mask").stderr
    )


def test_a_model_without_that_input_is_not_affected():
    model = encoder("all tokens")
    assert_right(InferenceSession(model, padding="other"), model, batch())
    with pytest.raises(InputError, match=r"must be \[batch, length\]"):
        InferenceSession(open_model("float[3] x", "y = Relu(x)"), padding="x").run(None, {"x": noise(3)})


@pytest.mark.usefixtures("with_provider")
def test_a_recording_remembers_its_padding_and_is_tuned_under_a_budget():
    model = encoder("all tokens")
    onnx.save(model, "m.onnx")
    recording = session_of("m.onnx", record="run1", padding="mask")
    for seed in range(9):
        recording.run(None, batch(20 + 9 * seed, seed, hard=False))
    del recording
    summary = json.loads(command(".", "run1", "--max-error", 0.05, "--budget", 0, "--json").stdout)
    assert 0 < summary["precision_error"] <= 0.05
    feed = batch(seed=20)
    (got,) = session_of("m.onnx", config="run1", padding="mask").run(None, feed)
    assert_right_and_zeros(got, model, feed, 0.1)
    with pytest.raises(AssertionError):
        assert_right_and_zeros(got, model, feed)
