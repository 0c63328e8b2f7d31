"""A program's requests are recorded, tuned and served."""

import json
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from graph_tune import GraphTuneWarning, InferenceSession, provider
from models import assert_right, command, noise, open_model, reference_session
from sessions import WEIGHTS, plain_session, session_of

pytestmark = pytest.mark.usefixtures("with_provider")

APPLICATION = """
import sys, numpy, onnxruntime
first, second = (onnxruntime.InferenceSession(name) for name in ("first.onnx", "second.onnx"))
random = numpy.random.default_rng(int(sys.argv[1]))
rows = []
for length in random.integers(20, 200, 24):
    x = random.standard_normal((1 + length % 3, length, 256), dtype=numpy.float32)
    (hidden,) = first.run(None, {"x": x})
    rows.append(second.run(None, {"x": hidden})[0].ravel())
numpy.save(sys.argv[2], numpy.concatenate(rows))
"""
QUICKLY = ["--budget", 0, "--threads", 1]


def layers(seed=0, width=384):
    weights = {"up": noise(256, width, seed=seed) / 16, "down": noise(width, 256, seed=seed + 1) / 16}
    return open_model(
        "float[batch, length, 256] x", "a = MatMul(x, up) b = Relu(a) y = MatMul(b, down)", **weights
    )


def saved(model, name="m.onnx"):
    onnx.save(model, name)
    return name


def feed(length, seed=0):
    return {"x": noise(1, length, 256, seed=seed)}


def recorded(folder="run"):
    return json.loads(command(".", "inspect", folder, "--json").stdout)["models"]


def kept(folder="run"):
    return [np.load(path)["x"] for path in Path(folder, "requests").glob("*/*.npz")]


def python(*words):
    return subprocess.run(
        [sys.executable, *map(str, words)], check=True, stderr=subprocess.PIPE, text=True
    ).stderr


def test_an_application_of_two_models_is_recorded_tuned_and_served():
    saved(layers(), "first.onnx")
    saved(layers(5, width=512), "second.onnx")
    Path("app.py").write_text(APPLICATION)
    said = python("-m", "graph_tune.provider", "--record", "run", "app.py", 1, "recorded.npy")
    assert said.count(": untuned; not cached") == 2
    assert [(Path(model["path"]).name, model["requests"]) for model in recorded()] == [
        ("first.onnx", 24),
        ("second.onnx", 24),
    ]
    lines = command(".", "run/", "--max-error", 0.02, "--budget", 0, "--json").stdout.splitlines()
    assert [0 < json.loads(line)["precision_error"] <= 0.02 for line in lines] == [True, True]

    shutil.rmtree("run/requests")
    said = python("-m", "graph_tune.provider", "--config=run", "app.py", 2, "ours.npy")
    assert said.count("narrow, with") == 2
    python("app.py", 2, "theirs.npy")
    ours, theirs = np.load("ours.npy"), np.load("theirs.npy")
    assert 1e-5 < (ours - theirs).std() / theirs.std() < 0.04


def test_a_config_serves_shapes_that_were_never_recorded():
    session = InferenceSession(saved(layers()), record="run")
    for seed in range(8):
        session.run(None, feed(40, seed))
    del session
    command(".", "./run", "--max-error", 0.05, *QUICKLY)
    tuned, other = InferenceSession("m.onnx", "run"), {"x": noise(5, 300, 256)}
    ours, theirs = tuned.run(None, other)[0], reference_session(layers()).run(None, other)[0]
    assert 1e-5 < (ours - theirs).std() / theirs.std() < 0.06
    assert len(tuned.cached_shapes) == 1
    assert_right(InferenceSession(layers(width=32), "run"), layers(width=32), other)


def test_a_recording_is_bounded_and_private_and_keeps_rare_sizes():
    session = InferenceSession(saved(layers()), record="run", threads=1)
    for seed in range(600):
        session.run(None, feed(300 if seed == 400 else 9, seed))
    del session
    (model,) = recorded()
    assert (model["requests"], model["shapes"], model["kept"]) == (600, 2, 64)
    assert sum(x.shape[1] == 300 for x in kept()) == 1
    early = {feed(9, seed)["x"].tobytes() for seed in range(64)}
    assert sum(x.tobytes() in early for x in kept()) < 32
    assert not any(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in Path().glob("run/**/*"))


def test_processes_add_to_one_recording_and_a_killed_one_loses_little():
    saved(layers())
    script = """
import os, signal, sys, numpy, graph_tune
session = graph_tune.InferenceSession("m.onnx", record="run", threads=1)
for _ in range(90):
    session.run(None, {"x": numpy.random.rand(1, int(sys.argv[1]), 256).astype("f")})
os.kill(os.getpid(), signal.SIGKILL)"""
    for child in [subprocess.Popen([sys.executable, "-c", script, str(length)]) for length in (3, 30, 90)]:
        child.wait()
    (model,) = recorded()
    assert 200 <= model["requests"] <= 270
    assert model["kept"] <= 64
    assert {x.shape[1] for x in kept()} == {3, 30, 90}


def test_a_failure_to_record_fails_no_request():
    Path("taken").write_text("a file")
    with pytest.warns(GraphTuneWarning, match="not recorded"):
        assert_right(InferenceSession(layers(), record="taken"), layers(), feed(4))
    session = InferenceSession(layers(), record="run")
    shutil.rmtree("run")
    with pytest.warns(GraphTuneWarning, match="not recorded"):
        assert_right(session, layers(), feed(4))
    assert_right(session, layers(), feed(5))


@pytest.mark.parametrize("through_provider", [False, True])
def test_a_model_that_came_as_bytes_is_tuned_by_naming_its_file(through_provider):
    session = (
        session_of(layers(), record="run") if through_provider else InferenceSession(layers(), record="run")
    )
    for length in (4, 20, 90):
        session.run(None, feed(length))
    del session
    assert "graph_tune MODEL --inputs" in command(".", "./run", *QUICKLY, status=2).stderr
    assert (
        "none of the models" in command(".", saved(layers(3)), "--inputs", "run", *QUICKLY, status=2).stderr
    )
    done = command(".", saved(layers()), "--inputs", "run", "--trials", 4, "--threads", 1, "--json")
    sizes = json.loads(done.stdout)["sizes"]
    assert [size["shapes"]["x"][1] for size in sizes] == [4, 20, 90]
    assert all(size["tuned_ms"] > 0 and size["untuned_ms"] > 0 for size in sizes)
    (config,) = (json.loads(path.read_text()) for path in Path("run").glob("*.best.json"))
    assert config["inputs"][0]["shape"] == [-1, -1, 256]
    assert [sample[0][1] for sample in config["samples"]] == [4, 20, 90]


def test_a_folder_of_samples_may_hold_any_shapes():
    Path("samples").mkdir()
    for seed in range(9):
        np.savez(f"samples/{seed}.npz", **feed(10 + 9 * seed, seed))
    done = command(".", saved(layers()), "--calibration", "samples", "--max-error", 0.05, "--json", *QUICKLY)
    assert 0 < json.loads(done.stdout)["precision_error"] <= 0.05


def test_spoilt_requests_are_left_out_and_alike_ones_lead_to_fp32():
    varied = InferenceSession(saved(layers(), "a.onnx"), record="run")
    alike = InferenceSession(saved(layers(3), "b.onnx"), record="run")
    for seed in range(8):
        varied.run(None, feed(40, seed))
        alike.run(None, feed(40))
    varied.run(None, {"x": np.full((1, 30, 256), np.nan, np.float32)})
    done = command(".", "./run", "--max-error", 0.05, "--json", *QUICKLY)
    assert ["precision_error" in json.loads(line) for line in done.stdout.splitlines()] == [True, False]
    assert "left out" in done.stderr
    assert "b.onnx is tuned in fp32" in done.stderr


def test_requests_that_overflow_inside_or_have_other_inputs_are_left_out():
    model = open_model(
        "float[b, n, 256] x", "e = Exp(x) s = Mul(e, c) y = MatMul(s, w)", w=noise(256, 256), c=0.5
    )
    model.graph.input.append(onnx.helper.make_tensor_value_info("c", onnx.TensorProto.FLOAT, []))
    session = InferenceSession(saved(model), record="run")
    for seed in range(12):
        session.run(None, feed(40, seed))
    for length in (30, 35, 45):
        session.run(None, {"x": np.full((1, length, 256), 100, np.float32)})
    session.run(None, feed(40) | {"c": np.array(2, np.float32)})
    done = command(".", "./run", "--max-error", 0.05, "--json", *QUICKLY)
    assert 0 < json.loads(done.stdout)["precision_error"] <= 0.05
    assert done.stderr.count("leads to NaN or infinity") == 3
    assert "other inputs or ranks than most are left out: 1" in done.stderr
    assert "other inputs or ranks" in command(".", "./run", *QUICKLY).stderr


def test_a_model_that_runs_in_parts_is_tuned_in_fp32_and_says_why(capfd):
    model = open_model("float[1, 32, 12, 12] x", "a = Conv(x, w) s = Shrink(a) y = Conv(s, w)", **WEIGHTS)
    provider.enable(record="run", prints_status=True)
    assert_right(plain_session(saved(model)), model, {"x": noise(1, 32, 12, 12)})
    assert "in 2 partitions" in capfd.readouterr().err
    done = command(".", "./run", "--max-error", 0.05, "--trials", 4)
    assert "tuned in fp32" in done.stderr
    assert "Shrink" in done.stdout
    provider.enable(config="run", prints_status=True)
    assert_right(plain_session("m.onnx"), model, {"x": noise(1, 32, 12, 12)})
    assert "by its records" in capfd.readouterr().err
    Path("run/parts.jsonl").write_bytes(b"\0 no records")
    assert_right(plain_session("m.onnx"), model, {"x": noise(1, 32, 12, 12)})
