"""No file is lost, no process hangs, and a message names the cause."""

import json
import os
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from graph_tune import InferenceSession, InputError, Records, __version__, tune
from models import COMMAND, command, convnet, deep_convnet, image, model_for, noise

PATIENCE_S = 120


@pytest.fixture
def folder(tmp_path):
    """Holds m.onnx with its weights in m.data, and in.npz."""
    onnx.save(convnet(), tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    np.savez(tmp_path / "in.npz", **image())
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def python(folder, code, **options):
    prelude = "import os, sys, threading, time, numpy as np, graph_tune\n"
    words = [sys.executable, "-W", "ignore", "-c", prelude + code]
    return subprocess.run(
        words, cwd=folder, capture_output=True, text=True, timeout=PATIENCE_S, check=False, **options
    )


@pytest.mark.parametrize(
    "words",
    [
        "m.onnx --budget 0 -o m.data",
        "m.onnx --budget 0 --inputs in.npz -o in.npz",
        "m.onnx --budget 0 --report m.data",
        "m.onnx --budget 0 --dot m.data",
        "m.onnx --budget 0 --records m.data",
        "run m.onnx -o m.data",
        "bench m.onnx -o ./link",
        "compile m.onnx -o m.data",
    ],
)
def test_no_command_writes_over_a_file_that_it_reads(folder, words):
    (folder / "link").symlink_to("m.data")
    before = contents(folder)
    command(folder, *words.split(), status=2)
    assert contents(folder).items() >= before.items()


def test_a_report_that_cannot_be_written_leaves_the_old_one(folder):
    command(folder, "m.onnx", "--budget", 0, "--report", "page.html")
    before = contents(folder)
    words = ["report", "m.onnx", "--config", "m.best.json", "--records", "m.records.jsonl", "-o", "page.html"]
    command(
        folder, *words, status=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    )
    assert contents(folder) == before


def test_estimates_do_not_replace_a_measured_config(folder):
    command(folder, "m.onnx", "--records", "k.log", "--trials", 8, "--threads", 1)
    measured = (folder / "m.best.json").read_text()
    assert "m.best.json" in command(folder, "m.onnx", "--records", "typo.log", "--budget", 0, status=2).stderr
    words = ["m.onnx", "--records", "k.log", "--budget", 0]
    assert "with 1 threads" in command(folder, *words, "--threads", 3, status=2).stderr
    assert (folder / "m.best.json").read_text() == measured
    command(folder, *words, "--threads", 1)


def test_a_failed_build_command_fails_although_sigchld_is_ignored(folder):
    command(folder, "compile", "m.onnx", "-o", "libm.so")
    before = contents(folder)
    build = """sh -c 'echo junk >"$1"; exit 1' {obj} {lib}"""
    words = ["compile", "m.onnx", "-o", "libm.so", "--build-cmd", build]
    command(folder, *words, status=2, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert contents(folder) == before


def test_nothing_lands_in_the_records_when_the_standard_streams_are_closed(folder):
    line = shlex.join([*COMMAND, "m.onnx", "--records", "k.log", "--trials", "4"])
    subprocess.run(f"{line} >&- 2>&-", shell=True, cwd=folder, check=False)
    assert [json.loads(line) for line in (folder / "k.log").read_text().splitlines()]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP])
@pytest.mark.parametrize(
    "words", ["m.onnx --budget 0 --report page.html", "compile m.onnx -o libm.so --build-cmd"]
)
def test_a_signal_leaves_no_temporary_file_and_no_child(folder, ending, words):
    (folder / "bin").mkdir()
    (folder / "tmp").mkdir()
    (folder / "bin/dot").write_text(f"#!/bin/sh\necho $$ >{folder}/bin/pid\nexec sleep {PATIENCE_S}\n")
    (folder / "bin/dot").chmod(0o755)
    environment = {**os.environ, "PATH": f"{folder}/bin:{os.environ['PATH']}", "TMPDIR": str(folder / "tmp")}
    arguments = words.split() + (["dot {obj} {lib}"] if "compile" in words else [])
    with subprocess.Popen([*COMMAND, *arguments], cwd=folder, env=environment) as process:
        wait_until(lambda: (folder / "bin/pid").exists() and (folder / "bin/pid").read_text())
        child = int((folder / "bin/pid").read_text())
        process.send_signal(ending)
        assert process.wait(PATIENCE_S / 10) != 0
    assert not os.path.exists(f"/proc/{child}/cwd")
    assert sorted(path.name for path in folder.rglob("*") if path.is_dir()) == ["bin", "tmp"]
    assert not any((folder / "tmp").iterdir())


NO_EXECUTABLE_MEMORY = """
#define _GNU_SOURCE
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
int mprotect(void* at, size_t bytes, int access) {
  if (access & PROT_EXEC) return errno = EACCES, -1;
  return syscall(SYS_mprotect, at, bytes, access);
}
"""


def test_a_machine_that_runs_no_generated_code_is_an_error_and_bans_nothing(folder):
    (folder / "deny.c").write_text(NO_EXECUTABLE_MEMORY)
    subprocess.run(["cc", "-shared", "-fPIC", "deny.c", "-o", "deny.so"], cwd=folder, check=True)
    environment = {**os.environ, "LD_PRELOAD": str(folder / "deny.so")}
    done = command(folder, "tune", "m.onnx", "-o", "k.log", "--trials", 6, status=1, env=environment)
    assert "executable" in done.stderr
    assert {record.kind for record in Records.read(folder / "k.log")} <= {"probe"}


def test_a_lack_of_memory_is_an_error_and_bans_nothing(tmp_path):
    onnx.save(deep_convnet(side=2048, channels=64, layers=1), tmp_path / "m.onnx")

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    done = command(tmp_path, "tune", "m.onnx", "-o", "k.log", "--trials", 6, status=1, preexec_fn=cap)
    assert "out of memory" in done.stderr
    assert {record.kind for record in Records.read(tmp_path / "k.log")} <= {"probe"}


def test_a_library_is_for_the_cpu_of_its_config_and_inspect_describes_it(folder):
    command(folder, "m.onnx", "--budget", 0, "--mcpu", "x86-64-v2", "--threads", 5)
    command(folder, "compile", "m.onnx", "--config", "m.best.json", "-o", "libold.so")
    command(folder, "compile", "m.onnx", "-o", "libnew.a")
    assert "for x86-64-v2" in (folder / "old.h").read_text()
    old, new = (
        json.loads(command(folder, "inspect", name, "--json").stdout) for name in ("libold.so", "libnew.a")
    )
    assert (old["version"], old["cpu"], old["threads"]) == (__version__, "x86-64-v2", 5)
    assert [port["name"] for port in old["inputs"]] == ["image"]
    assert old["weights_digest"] == new["weights_digest"]
    assert old["weights_digest"] in command(folder, "inspect", "libold.so").stdout
    with pytest.raises(InputError, match="compiled library"):
        InferenceSession(folder / "libold.so")


def test_code_is_loaded_only_under_the_name_of_a_library(folder):
    command(folder, "compile", "m.onnx", "-o", "libm.so.2")
    command(folder, "run", "libm.so.2", "-o", "out.npz")
    shutil.copy(folder / "libm.so.2", folder / "model.onnx")
    assert ".so" in command(folder, "run", "model.onnx", "-o", "out.npz", status=2).stderr


def test_external_data_must_lie_beside_the_model_or_beside_what_it_links_to(folder):
    for name in ("unpacked", "snapshot"):
        (folder / name).mkdir()
        (folder / name / "m.data").symlink_to("../m.data")
    shutil.copy(folder / "m.onnx", folder / "unpacked")
    (folder / "snapshot/m.onnx").symlink_to("../m.onnx")
    InferenceSession(folder / "snapshot/m.onnx")
    with pytest.raises(InputError, match=r"m\.data"):
        InferenceSession(folder / "unpacked/m.onnx")


BUSY_SESSION = """
session = graph_tune.InferenceSession("busy.onnx")
feed = {"x": np.ones((1, 32, 32, 32), np.float32)}
def serve():
    while True:
        session.run(None, feed)
threading.Thread(target=serve, daemon=True).start()
time.sleep(0.05)
"""


def test_a_child_that_was_forked_during_a_run_can_run(tmp_path):
    onnx.save(deep_convnet(), tmp_path / "busy.onnx")
    forks = """
import signal
for _ in range(10):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        session.run(None, feed)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
os._exit(0)
"""
    assert python(tmp_path, BUSY_SESSION + forks).returncode == 0


def test_python_may_exit_while_a_daemon_thread_runs(tmp_path):
    onnx.save(deep_convnet(), tmp_path / "busy.onnx")
    assert [python(tmp_path, BUSY_SESSION).returncode for _ in range(4)] == [0] * 4


def test_the_reference_check_can_be_interrupted():
    class Stop(Exception):
        pass

    def stop(progress):
        raise Stop(progress.phase, progress.trials)

    with pytest.raises(Stop, match="'checking', 0"):
        tune(deep_convnet(side=512, channels=64, layers=8), progress=stop)


def test_the_check_of_a_long_attention_never_holds_its_scores(tmp_path):
    feed = {"q": noise(8, 4096, 8), "k": noise(8, 8, 4096)}
    onnx.save(model_for("s = MatMul(q, k) p = Softmax(s) y = MatMul(p, q)", feed), tmp_path / "m.onnx")
    # getrusage() would count the memory of this process too.
    code = """graph_tune.tune("m.onnx", budget=0)
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10)"""
    assert int(python(tmp_path, code).stdout) < 900  # MiB; the scores take 512, and so do their softmax


def test_threads_keep_to_the_affinity_of_the_caller(folder):
    code = """
one = {min(os.sched_getaffinity(0))}
def count():
    os.sched_setaffinity(0, one)
    print(graph_tune.tune("m.onnx", budget=0).threads, os.sched_getaffinity(0) == one)
graph_tune.tune("m.onnx", budget=0)
threading.Thread(target=count).start()"""
    assert python(folder, code).stdout == "1 True\n"


def test_the_threads_of_a_config_are_cut_to_this_machine(folder):
    command(folder, "m.onnx", "--budget", 0, "--threads", len(os.sched_getaffinity(0)) + 1)
    done = command(folder, "bench", "m.onnx", "--config", "m.best.json", "--repeat", 1, "--json")
    assert json.loads(done.stdout)["threads"] <= len(os.sched_getaffinity(0))
    assert "threads" in done.stderr


def decoder(tmp_path):
    feed = {name: noise(1, 4) for name in ("past", "new", "mask")}
    model = model_for("all = Concat <axis = 0> (past, new) y = Mul(all, mask)", feed)
    for port, name in zip(model.graph.input, ("past_length", "n", "past_length + n"), strict=True):
        port.type.tensor_type.shape.dim[0].dim_param = name
    onnx.save(model, tmp_path / "m.onnx")


def test_a_dimension_follows_from_its_terms_and_may_be_empty(tmp_path):
    decoder(tmp_path)
    command(tmp_path, "run", "m.onnx", "--dim", "past_length=0", "--dim", "n=3", "-o", "out.npz")
    assert np.load(tmp_path / "out.npz")["y"].shape == (3, 4)
    assert (
        "two extents"
        in command(tmp_path, "inspect", "m.onnx", "--dim", "n=1", "--dim", "n=2", status=2).stderr
    )


def test_the_hint_for_open_dimensions_can_be_pasted_and_is_short(tmp_path):
    feed = {f"past{i}": noise(2, 4) for i in range(100)}
    model = model_for(f"y = Sum({', '.join(feed)})", feed)
    for port in model.graph.input:
        port.type.tensor_type.shape.dim[1].dim_param = "past length"
    onnx.save(model, tmp_path / "m.onnx")
    text = command(tmp_path, "inspect", "m.onnx").stdout
    assert max(map(len, text.splitlines())) < 400
    assert "--dim 'past length=N'" in text


def test_inspect_finds_what_is_unsupported_before_the_shapes_are_fixed(tmp_path):
    model = model_for("h = Cast <to = 12> (x) s = Mul(h, h) y = Cast <to = 1> (s)", {"x": noise(2, 4)})
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "length"
    onnx.save(model, tmp_path / "m.onnx")
    assert "uint32" in command(tmp_path, "inspect", "m.onnx", status=3).stdout


def test_a_wrong_element_type_names_the_one_that_is_needed(folder):
    feed = {"image": image()["image"].astype(np.complex64)}
    with pytest.raises(InputError, match="convert it to float32,"):
        InferenceSession(convnet()).run(None, feed)
    with pytest.raises(InputError, match="convert it to float32,"):
        tune(convnet(), inputs=feed)
    np.savez(folder / "in.npz", **feed)
    assert (
        '"image" float32' in command(folder, "run", "m.onnx", "-i", "in.npz", "-o", "o.npz", status=2).stderr
    )
