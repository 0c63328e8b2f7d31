"""A wholly supported file goes to the provider as one partition, without ONNX Runtime loading it."""

import gc
import os
import signal
import threading
import time

import numpy as np
import onnx
import onnxruntime
import pytest
from graph_tune import InferenceSession, provider, tune
from models import noise, open_model
from sessions import assert_alike, nodes_run, plain_session, settings_with

pytestmark = pytest.mark.usefixtures("with_provider")

BRANCHES = """a = MatMul(x, w)
    y = If(wide) <then_branch = t () => (float[?, ?] p) { p = MatMul(a, w) },
                  else_branch = e () => (float[?, ?] q) { q = Relu(a) }>"""


def saved(nodes=BRANCHES, inputs="float[n, 64] x, bool wide", **options):
    model = open_model(inputs, nodes, w=noise(64, 64) / 8)
    model.producer_name, model.model_version = "maker", 7
    onnx.helper.set_model_props(model, {"characters": "abc"})
    onnx.save(model, "m.onnx", **options)
    return "m.onnx"


def feed(wide, rows=3):
    return {"x": noise(rows, 64), "wide": np.array(wide)}


@pytest.mark.parametrize("external", [False, True])
def test_a_model_with_branches_is_one_partition_and_looks_as_it_did(external):
    path = saved(save_as_external_data=external)
    theirs = plain_session(path)
    provider.enable()
    ours = plain_session(path, settings_with(enable_profiling=True))
    for wide in (True, False):
        assert_alike(ours, theirs, feed(wide))
    assert nodes_run(ours) == {"ours": 2}

    def described(session):
        meta = session.get_modelmeta()
        ports = [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()]
        return ports, meta.producer_name, meta.graph_name, meta.version, meta.custom_metadata_map

    assert described(ours) == described(theirs)
    assert (ours._model_path, ours._model_bytes) == (path, None)
    ours.set_providers(["CPUExecutionProvider"])
    assert_alike(ours, theirs, feed(True))


def test_a_config_serves_a_model_with_branches():
    path = saved()
    result = tune(path, output="c.json", budget=0, inputs=feed(True), threads=1)
    provider.enable(config="c.json")
    ours = plain_session(path, settings_with(enable_profiling=True, intra_op_num_threads=1))
    np.testing.assert_array_equal(
        ours.run(None, feed(True)), InferenceSession(path, result).run(None, feed(True))
    )
    assert nodes_run(ours) == {"ours": 1}


@pytest.mark.parametrize("is_watched", [False, True])
def test_a_weight_that_the_options_replace_counts(is_watched):
    path = saved("y = MatMul(x, w)", "float[n, 64] x")
    if is_watched:
        provider.enable()
    settings, ones = settings_with(), onnxruntime.OrtValue.ortvalue_from_numpy(np.ones((64, 64), np.float32))
    settings.add_initializer("w", ones)
    provider.enable()
    assert (plain_session(path, settings).run(None, {"x": np.ones((2, 64), np.float32)})[0] == 64).all()


@pytest.mark.parametrize("count", ["n", 2])
def test_a_bad_request_fails_as_it_did_also_when_the_file_is_gone(tmp_path, count):
    path = saved("r = Gather(w, i) y = MatMul(r, w)", f"int64[{count}] i")
    theirs = plain_session(path)
    provider.enable()
    ours = plain_session(path)
    (tmp_path / path).unlink()
    with pytest.raises(Exception, match="out of") as expected:
        theirs.run(None, {"i": np.array([0, 64])})
    with pytest.raises(expected.type, match="out of"):
        ours.run(None, {"i": np.array([0, 64])})
    assert_alike(ours, theirs, {"i": np.array([1, 63])})


def test_random_numbers_follow_the_seed():
    path = saved("r = RandomNormalLike(x) y = MatMul(r, w)", "float[n, 64] x")
    provider.enable()

    def drawn(seed):
        onnxruntime.set_seed(seed)
        return plain_session(path).run(None, {"x": noise(2, 64)})[0].tolist()

    assert drawn(1) == drawn(1) != drawn(2)


LOOP = """y = Loop(turns, , x) <body = b (int64 i, bool go, float[?, 64] v) => (bool on, float[?, 64] u) {
    on = Identity(go) p = MatMul(v, w) u = Tanh(p) }>"""


def test_terminate_stops_a_loop():
    path = saved(LOOP, "float[n, 64] x, int64 turns")
    provider.enable()
    session, options = plain_session(path), onnxruntime.RunOptions()
    session.run(None, {"x": noise(512, 64), "turns": np.array(1)})
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(Exception, match="terminate flag"):
        session.run(None, {"x": noise(512, 64), "turns": np.array(9_000_000)}, options)


def test_a_weight_that_is_replaced_inside_a_branch_counts():
    model = open_model(
        "float[n, 64] x, bool wide", BRANCHES.replace("MatMul(a, w)", "MatMul(a, v)"), w=np.eye(64, dtype="f")
    )
    (branch,) = [a.g for a in model.graph.node[1].attribute if a.name == "then_branch"]
    branch.initializer.append(onnx.numpy_helper.from_array(np.eye(64, dtype="f"), "v"))
    provider.enable()
    settings, tens = settings_with(), onnxruntime.OrtValue.ortvalue_from_numpy(10 * np.eye(64, dtype="f"))
    settings.add_initializer("v", tens)
    np.testing.assert_allclose(
        plain_session(model, settings).run(None, feed(True))[0], 10 * noise(3, 64), rtol=1e-6
    )


def test_its_threads_spin_briefly_unless_the_program_has_set_them_up():
    spin = "session.intra_op.spin_duration_us"
    provider.enable()
    given = settings_with(intra_op_num_threads=3, logid="mine")
    for options in (None, given):
        used = onnxruntime.InferenceSession(saved(), options).get_session_options()
        assert used.get_session_config_entry(spin) == "2000"
    assert (used.intra_op_num_threads, used.logid) == (3, "mine")

    given.add_session_config_entry("session.intra_op.allow_spinning", "0")
    used = onnxruntime.InferenceSession(saved(), given).get_session_options()
    assert used.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    for options in (given, used):
        with pytest.raises(RuntimeError, match="spin_duration_us"):
            options.get_session_config_entry(spin)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_during_the_first_request_leaves_the_child_a_session_that_works():
    path = saved()
    provider.enable()
    session = plain_session(path, settings_with(intra_op_num_threads=1))
    first = threading.Thread(target=session.run, args=(None, feed(True)))
    gc.collect()  # in the child, freeing an earlier test's session would wait for ever for its threads
    first.start()
    time.sleep(0.005)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if session.run(None, feed(False))[0].shape == (3, 64) else 1)
    first.join()
    assert os.waitpid(child, 0)[1] == 0
