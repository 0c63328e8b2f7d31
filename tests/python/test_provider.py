"""The execution provider, from Python and through ONNX Runtime's C API."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import graph_tune
import numpy as np
import onnx
import onnxruntime
import pytest
from graph_tune import provider
from models import assert_right, command, convnet, deep_convnet, image, noise, open_model
from sessions import WEIGHTS, nodes_run, session_of

PROJECT = Path(__file__).parents[2]
HEADERS = os.environ.get("ONNXRUNTIME_INCLUDE_DIR")
pytestmark = pytest.mark.usefixtures("with_provider")


def partly_supported():
    nodes = """a = Conv <pads = [1, 1, 1, 1]> (x, w) d = Det(a) e = Unsqueeze(d, last) f = Tanh(e)
               g = Mul(a, f) y = Conv(g, w)"""
    return open_model("float[1, 32, 12, 12] x", nodes, last=[2, 3], **WEIGHTS)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_whole_model_runs_on_the_threads_of_its_session(threads):
    session = session_of(convnet("batch"), threads)
    assert session.get_providers()[0] == provider.NAME
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda batch: assert_right(session, convnet("batch"), image(batch)), [1, 7, 2] * 10))
    assert nodes_run(session) == {"ours": 30}


def test_an_unknown_operator_hides_nothing_behind_it():
    session = session_of(partly_supported())
    assert_right(session, partly_supported(), {"x": noise(1, 32, 12, 12)})
    assert nodes_run(session) == {"ours": 2, "Det": 1}


def test_a_part_that_would_not_win_is_left():
    model = open_model("float[3, 3] x", "a = Abs(x) b = Relu(a) d = Det(b) y = Neg(d)")
    session = session_of(model)
    assert_right(session, model, {"x": noise(3, 3)})
    assert "ours" not in nodes_run(session)


@pytest.mark.parametrize("is_tuned", [False, True])
def test_both_branches_read_outer_values(is_tuned):
    nodes = """y = If(c) <then_branch = one () => (float[n, 32, 10, 10] a) { a = Conv(x, w) },
        else_branch = other () => (float[n, 32, 10, 10] b) { r = Relu(x) b = Conv(r, w) }>"""
    model = open_model("float[n, 32, 12, 12] x, bool c", nodes, **WEIGHTS)
    onnx.save(model, "m.onnx")
    graph_tune.tune("m.onnx", output="c.json", budget=0, dims={"n": 2})
    session = session_of("m.onnx", **{"config": "c.json"} if is_tuned else {})
    for taken in (True, False):
        assert_right(session, model, {"x": noise(2, 32, 12, 12), "c": np.array(taken)})
    assert nodes_run(session)["ours"] == 2


def test_a_branch_of_unknown_shapes_is_not_taken_twice():
    nodes = """sum = ReduceSum <keepdims = 0> (x) c = Greater(sum, zero)
        y = If(c) <then_branch = one () => (float[n, 8] a) { a = MatMul(x, w) },
                   else_branch = other () => (float[n, 8] b) { r = Relu(x) b = MatMul(r, w) }>"""
    model = open_model("float[] x", nodes, zero=0.0, w=noise(8, 8))
    model.graph.input[0].type.tensor_type.ClearField("shape")
    session = session_of(model)
    for shift in (-5, 5):
        assert_right(session, model, {"x": noise(3, 8) + shift})


def test_a_bad_request_is_an_error_and_the_session_goes_on():
    model = open_model("int64[n] i", "a = Gather(w, i) y = MatMul(a, w)", w=noise(8, 8))
    session = session_of(model)
    with pytest.raises(Exception, match="out of"):
        session.run(None, {"i": np.array([8])})
    assert_right(session, model, {"i": np.array([7, 0])})


def test_the_supported_parts_are_tuned_ahead_or_in_the_session(tmp_path):
    onnx.save(onnx.shape_inference.infer_shapes(partly_supported()), "m.onnx")
    inspected = json.loads(command(tmp_path, "inspect", "m.onnx", "--json", status=3).stdout)
    assert 0.99 < inspected["supported_share"] < 1
    command(tmp_path, "m.onnx", "--supported-parts", "--records", "r.jsonl", "--trials", 12, "--threads", 2)
    assert "conv 1x32x12x12" in Path("r.jsonl").read_text()
    for options in ({"records": "r.jsonl"}, {"records": "new.jsonl", "budget": 1}):
        session = session_of("m.onnx", **options)
        assert_right(session, partly_supported(), {"x": noise(1, 32, 12, 12)})
        assert nodes_run(session)["ours"] == 2
    assert "conv 1x32x12x12" in Path("new.jsonl").read_text()


def test_enabling_can_be_undone_and_spares_a_session_that_is_saved():
    source, saving = convnet().SerializeToString(), onnxruntime.SessionOptions()
    saving.optimized_model_filepath = "saved.onnx"
    provider.enable()
    provider.enable()
    assert provider.NAME in onnxruntime.InferenceSession(source).get_providers()
    assert provider.NAME not in onnxruntime.InferenceSession(source, saving).get_providers()
    provider.disable()
    assert provider.NAME not in onnxruntime.InferenceSession(source).get_providers()


def test_what_is_missing_or_mistyped_is_named(monkeypatch, capsys):
    with pytest.raises(graph_tune.InputError, match="no option thread"):
        provider.enable(thread=2)
    assert provider.NAME not in session_of(convnet(), cache_size="many").get_providers()
    assert 'the option "cache_size" is "many"' in capsys.readouterr().out
    with monkeypatch.context() as patch:
        patch.setattr(onnxruntime, "__version__", "1.20.1")
        with pytest.raises(graph_tune.MachineError, match=r"1\.26 or later, and this is 1\.20\.1"):
            provider.enable()


def test_a_c_program_uses_it():
    model = deep_convnet(side=8)
    onnx.save(model, "m.onnx")
    library = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
    os.symlink(library, "libonnxruntime.so.1")
    build = ["cc", "-Wall", "-Werror", "-isystem", HEADERS, PROJECT / "examples/use_provider.c", library]
    subprocess.run([*build, "-Wl,-rpath,$ORIGIN", "-o", "program"], check=True)
    printed = subprocess.check_output(["./program", provider.get_library_path(), "m.onnx"], text=True)
    expected = graph_tune.InferenceSession(model).run(None, {"x": np.ones((1, 32, 8, 8), np.float32)})[0]
    assert float(printed) == pytest.approx(expected.flat[0], abs=1e-4)
