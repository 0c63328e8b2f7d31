"""What the package takes from the machine: memory, a private cache, and entropy."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from graph_tune import InferenceSession, tune
from models import command, model_for, noise, open_model

WITH_LITTLE_MEMORY = """
import resource, numpy, graph_tune
session = graph_tune.InferenceSession("m.onnx", threads=1)
run = lambda length: session.run(None, {"n": numpy.array([length])})[0]
run(3)
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
for work in (lambda: run(1 << 30), lambda: graph_tune.InferenceSession("constant.onnx")):
    try:
        work()
    except graph_tune.MachineError as error:
        print(error)
print(run(2))
"""


def test_a_lack_of_memory_is_a_machine_error_and_the_session_goes_on(tmp_path):
    onnx.save(open_model("int64[1] n", "z = ConstantOfShape(n)  y = Exp(z)"), tmp_path / "m.onnx")
    onnx.save(model_for("y = Range(a, b, c)", {}, a=0, b=1 << 27, c=1), tmp_path / "constant.onnx")
    printed = subprocess.check_output([sys.executable, "-c", WITH_LITTLE_MEMORY], cwd=tmp_path, text=True)
    assert printed.splitlines() == [
        "out of memory",
        "constant.onnx: the model does not fit in this machine's memory",
        "[1. 1.]",
    ]


@pytest.fixture
def use_cache(tmp_path):
    """Runs a model in a new process, and gives the identity of each cached kernel."""
    onnx.save(model_for("y = Relu(x)", {"x": noise(4)}), tmp_path / "m.onnx")
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")}

    def run():
        for rates in tmp_path.glob("cache/graph_tune/rates-*"):
            rates.unlink()  # so that each process needs the probe's kernel too
        command(tmp_path, "bench", "m.onnx", "--repeat", 1, env=environment, umask=0)
        return {path: path.stat().st_ino for path in tmp_path.glob("cache/graph_tune/objects/*/*")}

    return run


def is_private(folder):
    return not any(path.stat().st_mode & 0o077 for path in [folder, *folder.rglob("*")])


def test_the_cache_is_private_whatever_the_umask(use_cache, tmp_path):
    kernels = use_cache()
    assert kernels
    assert is_private(tmp_path / "cache")
    assert use_cache() == kernels


@pytest.mark.parametrize("exposed", ["folders", "files"])
def test_code_that_others_could_have_written_is_generated_again(exposed, use_cache, tmp_path):
    before = use_cache()
    for number, path in enumerate(before):
        os.link(path, tmp_path / f"{number}.old")  # so that no new file gets its inode
    for path in (tmp_path / "cache").rglob("*"):
        if path.is_dir() == (exposed == "folders"):
            path.chmod(0o775)
    after = use_cache()
    assert after.keys() == before.keys()
    assert not set(after.values()) & set(before.values())
    assert is_private(tmp_path / "cache")


@pytest.mark.parametrize("owner", ["another user", "everyone"])
def test_a_folder_of_others_is_left_alone(owner, use_cache, tmp_path):
    (tmp_path / "cache").mkdir()
    (theirs := tmp_path / "theirs").mkdir()
    if owner == "everyone":
        theirs.chmod(0o777)
    elif os.geteuid() == 0:
        os.chown(theirs, 12345, 12345)
    else:
        pytest.skip("only root can give a folder away")
    mode = theirs.stat().st_mode
    (tmp_path / "cache/graph_tune").symlink_to(theirs)
    use_cache()
    assert (list(theirs.iterdir()), theirs.stat().st_mode) == ([], mode)


def test_only_seeded_noise_repeats_in_a_new_session_or_library_context(tmp_path):
    nodes = "a = MatMul(x, x)  n = RandomNormalLike(a)  y = Add(a, n)  z = RandomUniformLike <seed = 3.0> (a)"
    model = model_for(nodes, feed := {"x": noise(8, 8)}, ("y", "z"))
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", **feed)
    config = tune(model, trials=2, threads=1).config
    runs = [InferenceSession(model, given).run(None, feed) for given in (None, None, config, config)]
    command(tmp_path, "compile", "m.onnx", "-o", "libnet.so")
    for network in ["m.onnx", "libnet.so"] * 2:
        command(tmp_path, "run", network, "--inputs", "in.npz", "--outputs", "out.npz")
        runs.append([np.load(tmp_path / "out.npz")[name] for name in "yz"])
    assert len({unseeded.tobytes() for unseeded, _ in runs}) == len(runs)
    assert len({seeded.tobytes() for _, seeded in runs}) == 1
