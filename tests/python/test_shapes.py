"""One compiled form for all shapes: ranges, shapes that depend on data, and what is refused."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import graph_tune
import numpy as np
import onnx
import pytest
from graph_tune import InferenceSession, InputError
from models import assert_right, command, encoder, noise, open_model, tokens

PROJECT = Path(__file__).parents[2]


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def windows():
    nodes = """a = Conv <pads = [1, 1, 1, 1]> (x, w1) b = Relu(a) c = MaxPool <kernel_shape = [2, 2]> (b)
               d = Conv <pads = [1, 1, 1, 1]> (c, w2) y = Add(c, d)"""
    weights = {"w1": noise(32, 3, 3, 3, seed=1) / 5, "w2": noise(32, 32, 3, 3, seed=2) / 17}
    return open_model("float[n, 3, h, w] x", nodes, **weights)


def test_memory_is_flat_over_ten_thousand_shapes():
    session = InferenceSession(windows(), threads=1)
    flat = noise(3 * 101 * 101)
    session.run(None, {"x": flat.reshape(1, 3, 101, 101)})
    before = resident_bytes()
    for height in range(2, 102):
        for width in range(2, 102):
            session.run(None, {"x": flat[: 3 * height * width].reshape(1, 3, height, width)})
    assert resident_bytes() - before < 24 << 20  # huge pages may join the heap meanwhile
    assert session.cached_shapes == [{"x": [-1, 3, -1, -1]}]


def test_threads_run_different_shapes_side_by_side():
    session = InferenceSession(windows(), threads=2)
    feeds = [{"x": noise(1 + i % 2, 3, 5 + i, 40 - i, seed=i)} for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda feed: session.run(None, feed)[0], feeds * 4))
    for feed, result in zip(feeds * 4, together, strict=True):
        np.testing.assert_array_equal(result, session.run(None, feed)[0])


# In a large model, attention reads the past, and its copy has non-temporal stores. Rows of 21 floats start
# anywhere in a cache line.
@pytest.mark.parametrize(("threads", "is_large"), [(1, False), (1, True), (3, True)])
def test_a_cache_grows_through_past_and_present(threads, is_large, tmp_path):
    nodes = """present = Concat <axis = 1> (past, fresh) keys = Transpose <perm = [0, 2, 1]> (present)
               scores = MatMul(fresh, keys) biased = Add(scores, mask) shares = Softmax(biased)
               y = MatMul(shares, present) z = MatMulInteger(u, w)"""
    inputs = "float[2, before, 21] past, float[2, added, 21] fresh, float[total] mask, uint8[1, 8192] u"
    weights = np.ones((8192, 8192 if is_large else 16), np.int8)
    model = open_model(inputs, nodes, outputs=("y", "present", "z"), w=weights)
    session, past = InferenceSession(model, threads=threads), noise(2, 0, 21)
    for added in (7, 1, 200, 1, 30):
        feed = {"past": past, "fresh": noise(2, added, 21, seed=added), "mask": noise(past.shape[1] + added)}
        feed["u"] = np.ones((1, 8192), np.uint8)
        assert_right(session, model, feed)
        past = session.run(["present"], feed)[0]
    assert len(session.cached_shapes) == 1

    onnx.save(model, tmp_path / "m.onnx")
    dims = ["--dim", "before=100", "--dim", "added=1", "--dim", "total=101"]
    command(tmp_path, "bench", "m.onnx", *dims, "--repeat", 1, "--dump-code", "ll")
    assert any("!nontemporal" in file.read_text() for file in (tmp_path / "m.code").iterdir()) == is_large


@pytest.mark.parametrize(
    "nodes",
    [
        "on = Greater(x, zero) y = NonZero(on)",
        "first = ReduceMax <keepdims = 0> (x, one) on = Greater(first, zero) y = Compress <axis = 0> (x, on)",
        "y = Slice(x, k, many, one)",
        "y, at = TopK(x, k)",
        "pads = Concat <axis = 0> (k, k, k, one) y = Pad(x, pads)",
        "shape = Concat <axis = 0> (k, one, one) y = Expand(x, shape)",
        "shape = Concat <axis = 0> (k, rest) y = Reshape(x, shape)",
        "end = Squeeze(k) start = Neg(end) step = Squeeze(one) y = Range(start, end, step)",
    ],
)
def test_shapes_depend_on_data(nodes):
    model = open_model("float[n, 12] x, int64[1] k", nodes, zero=0.0, one=[1], many=[99], rest=[-1])
    session = InferenceSession(model)
    for rows, k, shift in [(5, 3, 0), (1, 1, -9), (9, 4, 9), (2, 12, -1)]:
        assert_right(session, model, {"x": noise(rows, 12, seed=k) + shift, "k": np.array([k])})


def test_suppression_keeps_what_the_peer_keeps():
    nodes = "y = NonMaxSuppression(boxes, scores, most, overlap, least)"
    model = open_model(
        "float[2, n, 4] boxes, float[2, 3, n] scores", nodes, most=[5], overlap=[0.3], least=[0.1]
    )
    session = InferenceSession(model)
    for count in (40, 1, 7):
        assert_right(session, model, {"boxes": noise(2, count, 4, seed=count), "scores": noise(2, 3, count)})


@pytest.mark.parametrize(
    ("nodes", "mean", "deviation"),
    [
        ("y = RandomNormalLike <mean = 2.0, scale = 3.0, seed = 1.0> (x)", 2, 3),
        ("y = RandomNormal <shape = [40000], seed = 1.0> ()", 0, 1),
        ("y = RandomUniformLike <low = -1.0, high = 5.0, seed = 1.0> (x)", 2, 3**0.5),
        ("y = RandomUniform <shape = [40000], seed = 1.0> ()", 0.5, 12**-0.5),
        ("y = Bernoulli <seed = 1.0> (x)", 0.2, 0.4),
    ],
)
def test_random_numbers_change_by_run_and_repeat_by_session(nodes, mean, deviation):
    feed = {"x": np.full(40000, 0.2, np.float32)}
    session, twin = (InferenceSession(open_model("float[n] x", nodes)) for _ in range(2))
    first, second = (session.run(None, feed)[0] for _ in range(2))
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], atol=0.03 * deviation)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03
    np.testing.assert_array_equal(twin.run(None, feed)[0], first)


def test_bad_shapes_are_refused_and_the_session_goes_on():
    model = open_model("float[n, 4] a, float[n, 4] b", "s = Add(a, b) y = Reshape(s, pairs)", pairs=[-1, 8])
    session, good = InferenceSession(model), {"a": noise(2, 4), "b": noise(2, 4)}
    for a, b, message in [
        ((4, 4), (6, 4), 'disagree on the dimension "n": it is 4 in "a" and 6 in "b"'),
        ((3, 4), (3, 4), r"Reshape.*\(n is 3\)"),
        ((2, 5), (2, 5), r'"a" has the wrong shape.*\[n,4\]'),
    ]:
        assert_right(session, model, good)
        with pytest.raises(InputError, match=message):
            session.run(None, {"a": noise(*a), "b": noise(*b)})
    assert len(session.cached_shapes) == 1


@pytest.mark.parametrize("shape", [[1 << 20, 1 << 20], [1 << 62, 1 << 62], [-3, 2]])
def test_a_size_beyond_the_limit_is_refused(shape):
    session = InferenceSession(open_model("int64[2] shape", "y = ConstantOfShape(shape)"))
    with pytest.raises(InputError, match=r"too large|overflows|negative"):
        session.run(None, {"shape": np.array(shape)})
    assert session.run(None, {"shape": np.array([2, 3])})[0].shape == (2, 3)


def test_one_config_serves_a_range():
    model = windows()
    tuned = graph_tune.tune(model, dims={"h": (4, 64), "w": (4, 64)}, trials=30, threads=2)
    config = json.loads(tuned.config)
    assert (config["version"], config["inputs"][0]["shape"]) == (3, [-1, 3, -1, -1])
    assert [sample[0][2] for sample in config["samples"]] == [4, 10, 25, 64]
    session = InferenceSession(model, tuned)
    for shape in [(1, 3, 4, 4), (2, 3, 33, 7), (1, 3, 90, 100)]:
        assert_right(session, model, {"x": noise(*shape)})
    assert len(session.cached_shapes) == 1


def test_a_range_works_with_an_error_budget():
    model, feeds = windows(), [{"x": noise(1, 3, 20, 20, seed=seed)} for seed in range(8)]
    options = {"max_error": 0.05, "calibration": feeds, "pins": {"y": "int8"}, "budget": 0}
    tuned = graph_tune.tune(model, dims={"h": (8, 40), "w": (8, 40)}, **options)
    assert tuned.encodings["int8"] > 0.5
    feed = {"x": noise(2, 3, 31, 9)}
    narrow, exact = (InferenceSession(model, config).run(None, feed)[0] for config in (tuned, None))
    assert 0 < (narrow - exact).std() < 0.05 * exact.std()


def test_the_commands_take_several_sets_of_inputs(tmp_path):
    onnx.save(encoder(), tmp_path / "m.onnx")
    for length in (4, 9, 50):
        np.savez(tmp_path / f"{length}.npz", **tokens(1, length))
    command(
        tmp_path, "m.onnx", "--inputs", "4.npz", "--inputs", "50.npz", "--trials", 8, "--report", "r.html"
    )
    config = ["--config", "m.best.json"]
    assert "matmul 1x50x128" in command(tmp_path, "explain", "m.onnx", *config).stdout
    timed = command(
        tmp_path, "bench", "m.onnx", *config, "-i", "9.npz", "--profile", "--streams", 2, "--json"
    )
    assert json.loads(timed.stdout)["requests_per_s"] > 0
    assert "matmul 1x9x128" in timed.stdout

    command(tmp_path, "compile", "m.onnx", *config, "-o", "libnet.so")
    command(tmp_path, "run", "./libnet.so", "-i", "9.npz", "-o", "out.npz")
    expected = InferenceSession(encoder()).run(None, tokens(1, 9))[0]
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["states"], expected, atol=1e-4)


def test_the_c_example_encodes_two_lengths(tmp_path):
    graph_tune.compile_library(encoder(), output=tmp_path / "libnet.so", dims={"length": (8, 64)})
    build = ["cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "-I.", PROJECT / "examples/encode_text.c"]
    subprocess.run([*build, "./libnet.so", "-o", "encode"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["./encode"], cwd=tmp_path, env={"LD_LIBRARY_PATH": "."}, text=True)
    for line, length in zip(printed.splitlines(), (8, 12), strict=True):
        feed = {"tokens": np.array([[3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8][:length]])}
        assert line.startswith(f"states 1 {length} 256:")
        squares = np.square(InferenceSession(encoder()).run(None, feed)[0]).sum()
        assert float(line.split()[-1]) == pytest.approx(squares, rel=1e-4)
