"""However a program makes and calls its sessions, it goes on working with the provider."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import graph_tune
import numpy as np
import onnx
import onnxruntime
import pytest
from graph_tune import provider
from models import assert_right, convnet, image, noise, open_model
from sessions import nodes_run, plain_session, session_of, settings_with

pytestmark = pytest.mark.usefixtures("with_provider")
CPU = "CPUExecutionProvider"


def noisy_model():
    nodes = "a = MatMul(x, x) n = RandomNormalLike(a) y = Add(a, n) m = RandomNormalLike(a) z = Add(a, m)"
    return open_model("float[8, 8] x", nodes, "yz")


def python(*words):
    return subprocess.check_output([sys.executable, *words], text=True)


@pytest.mark.parametrize("way", ["enabled", "by hand", "with a config"])
def test_noise_follows_the_seed_of_onnx_runtime(way):
    onnx.save(noisy_model(), "m.onnx")
    graph_tune.tune("m.onnx", output="c.json", budget=0)
    options = {"by hand": {"by_hand": True}, "with a config": {"config": "c.json"}}.get(way, {})

    def drawn(seed):
        provider.enable()
        onnxruntime.set_seed(seed)
        session = session_of("m.onnx", **options)
        onnxruntime.set_seed(99)  # too late for this session
        runs = np.array([session.run(None, {"x": noise(8, 8)}) for _ in range(2)])
        assert nodes_run(session) == {"ours": 2}
        return runs

    first = drawn(1)
    assert len(np.unique(first)) > 0.95 * first.size
    assert (drawn(2) != first).mean() > 0.9
    np.testing.assert_array_equal(drawn(1), first)


def test_noise_without_a_seed_differs_by_session_and_process():
    onnx.save(noisy_model(), "m.onnx")
    Path("s.py").write_text(
        "import numpy as np, onnxruntime as o\n"
        "for _ in 'ab': print(o.InferenceSession('m.onnx').run(None, {'x': np.zeros((8, 8), 'f')})[0].sum())"
    )
    assert len({line for _ in "ab" for line in python("-m", "graph_tune.provider", "s.py").split()}) == 4


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Relu(x)",
        """y = If(c) <then_branch = one () => (float[64, 64] t) { t = MatMul(x, x) },
            else_branch = other () => (float[64, 64] e) { e = Neg(x) }>""",
    ],
)
def test_a_session_without_the_cpu_provider_is_taken_whole(nodes):
    model = open_model("float[64, 64] x, bool c", nodes)
    provider.enable()
    session = plain_session(model, settings_with({"session.disable_cpu_ep_fallback": "1"}), None)
    provider.disable()
    assert session.get_providers()[0] == provider.NAME
    assert_right(session, model, {"x": noise(64, 64), "c": np.array(True)})


def test_a_subclass_need_not_be_hashable():
    class Session(onnxruntime.InferenceSession):
        __hash__ = None

        def __eq__(self, other):
            return True

    provider.enable()
    session = Session(convnet().SerializeToString())
    assert session.get_providers()[0] == provider.NAME
    session.set_providers([CPU])
    assert session.get_providers()[0] == provider.NAME


@pytest.mark.parametrize(
    "arguments",
    [
        {"providers": json.loads('[["CPUExecutionProvider", {"use_arena": "1"}]]')},
        {"providers": [CPU], "provider_options": [{}]},
        {"providers": [(provider.NAME, {"threads": 1}), CPU]},
        {"providers": []},
    ],
)
def test_providers_are_given_in_any_form(arguments, capsys):
    provider.enable()
    session = onnxruntime.InferenceSession(convnet().SerializeToString(), **arguments)
    assert session.get_providers() == [provider.NAME, CPU]
    assert not capsys.readouterr().out


def test_malformed_providers_are_reported_by_onnx_runtime(capsys):
    provider.enable()
    assert plain_session(convnet(), providers=[(CPU, "fast")]).get_providers() == [CPU]
    assert "'providers' values must be" in capsys.readouterr().out


def test_the_options_of_a_session_can_make_another():
    provider.enable(cache_size=3)
    settings = plain_session(convnet(), settings_with(log_severity_level=3)).get_session_options()
    assert plain_session(convnet(), settings).get_providers() == [provider.NAME, CPU]


def test_a_first_request_on_a_pinned_thread_leaves_the_session_its_threads():
    """run_async() has such threads. The records say how many threads the partition has."""

    def threads_after_a_request(cpus, records):
        session = session_of(convnet(), threads=0, records=records, budget=1)

        def request():
            os.sched_setaffinity(0, cpus)
            session.run(None, image())
            assert os.sched_getaffinity(0) == cpus

        with ThreadPoolExecutor(1) as pool:
            pool.submit(request).result()
        return {record.threads for record in graph_tune.Records(records).best()}

    cpus = os.sched_getaffinity(0)
    assert (
        threads_after_a_request({min(cpus)}, "one.jsonl")
        == threads_after_a_request(cpus, "all.jsonl")
        != set()
    )


def test_a_request_runs_asynchronously():
    session, done, results = session_of(convnet("batch"), threads=3), threading.Event(), []
    feed = image(2)  # ONNX Runtime does not keep it alive
    session.run_async(None, feed, lambda outputs, *_: (results.extend(outputs), done.set()), None)
    assert done.wait(60)
    np.testing.assert_allclose(results[0], plain_session(convnet("batch")).run(None, feed)[0], atol=1e-3)


WORKERS = """
import multiprocessing, subprocess, sys

def first_provider(path):
    import onnxruntime
    return onnxruntime.InferenceSession(path).get_providers()[0]

if __name__ == "__main__":
    print(first_provider(sys.argv[1]))
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(first_provider, sys.argv[1:]))
    child = [sys.executable, "-c", "import s, sitecustomize as c; print(s.first_provider('m.onnx'), c.OWN)"]
    print(subprocess.check_output(child, text=True))
    from graph_tune import provider
    provider.disable()
    print(subprocess.check_output(child, text=True))
"""


@pytest.mark.parametrize("program", [["s.py"], ["-m", "s"]])
def test_a_script_and_its_workers_run_unedited(program, monkeypatch):
    onnx.save(convnet(), "m.onnx")
    Path("s.py").write_text(WORKERS)
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("OWN = 'kept'")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site"), prepend=os.pathsep)
    printed = python("-m", "graph_tune.provider", *program, "m.onnx")
    assert printed.split() == [*[provider.NAME] * 5, "kept", CPU, "kept"]
