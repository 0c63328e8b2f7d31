"""The cache of whole programs: what it saves, and that nothing that befalls it costs more than time."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from graph_tune import GraphTuneWarning, InferenceSession, InputError, tune
from models import assert_right, command, noise, open_model

FEED = {"x": noise(3, 256)}
CHILD = """
import sys, numpy, graph_tune
x = numpy.random.default_rng(0).standard_normal((3, 256), dtype=numpy.float32)
session = graph_tune.InferenceSession(sys.argv[1])
print(session.run(None, {"x": x})[0].sum(), flush=True)
"""


@pytest.fixture
def home(monkeypatch):
    """A folder that is not temporary, with a cache of its own."""
    with tempfile.TemporaryDirectory(prefix="graph_tune_test", dir=Path.home()) as folder:
        monkeypatch.setenv("XDG_CACHE_HOME", f"{folder}/cache")
        monkeypatch.delenv("GRAPH_TUNE_CACHE_LIMIT", raising=False)
        yield Path(folder)


def layers(seed=0, inputs="float[n, 256] x", width=512):
    weights = {"up": noise(256, width, seed=seed) / 16, "down": noise(width, 256, seed=seed + 1) / 16}
    return open_model(inputs, "a = MatMul(x, up) b = Relu(a) y = MatMul(b, down)", **weights)


def save(model, path, external=False):
    """In place, as a training script does."""
    path.with_suffix(".data").unlink(missing_ok=True)
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    onnx.save(copy, path, save_as_external_data=external, location=f"{path.stem}.data")
    return path


def entries(home):
    return sorted((home / "cache/graph_tune/programs").glob("*"))


def large_entries(home):
    return [path for path in entries(home) if path.stat().st_size > 100_000]


def identities(home):
    return {path.name: path.stat().st_ino for path in entries(home)}


def start(path, **options):
    return subprocess.Popen([sys.executable, "-c", CHILD, path], stdout=subprocess.PIPE, **options)


def assert_answers(child, model):
    (expected,) = InferenceSession(model).run(None, FEED)
    assert float(child.communicate()[0]) == pytest.approx(expected.sum(), abs=1e-2)


@pytest.mark.parametrize("inputs", ["float[n, 256] x", "float[3, 256] x"])
def test_the_next_start_maps_the_program_and_compiles_nothing(home, inputs):
    model = layers(inputs=inputs)
    path = save(model, home / "m.onnx")
    assert_answers(start(path), model)
    before = identities(home)
    shutil.rmtree(home / "cache/graph_tune/objects")
    assert_answers(start(path), model)
    assert identities(home) == before
    assert not (home / "cache/graph_tune/objects").exists()

    session = InferenceSession(path)
    assert_right(session, model, FEED)
    shared = [
        line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if " r--s " in line
    ]
    assert {str(entry) for entry in large_entries(home)} <= set(shared)
    assert [(port.name, port.shape[1]) for port in session.get_inputs()] == [("x", 256)]


def test_the_command_line_stores_a_program_for_each_shape_and_set_of_weights(home):
    def run(seed, rows):
        path, x = save(layers(seed), home / "m.onnx"), noise(rows, 256)
        np.savez(home / "in.npz", x=x)
        command(home, "run", path, "--inputs", "in.npz", "--outputs", "out.npz")
        (expected,) = InferenceSession(layers(seed)).run(None, {"x": x})
        np.testing.assert_allclose(np.load(home / "out.npz")["y"], expected, atol=1e-4)
        return identities(home)

    first = run(0, 3)
    shutil.rmtree(home / "cache/graph_tune/objects")
    assert run(0, 3) == first
    assert not (home / "cache/graph_tune/objects").exists()
    run(0, 5)
    assert len(large_entries(home)) == 2
    run(5, 3)
    assert len(large_entries(home)) == 1


def test_the_cache_is_private_whatever_the_umask(home):
    assert_answers(start(save(layers(), home / "m.onnx"), umask=0), layers())
    assert len(large_entries(home)) == 2
    assert not any(path.stat().st_mode & 0o077 for path in [entries(home)[0].parent, *entries(home)])


@pytest.mark.parametrize("external", [False, True])
def test_retrained_weights_never_get_the_old_program(home, external):
    for seed in (0, 5):
        path = save(layers(seed), home / "m.onnx", external)
        for file in home.glob("m.*"):
            os.utime(file, (1, 1))
        assert_right(InferenceSession(path), layers(seed), FEED)
        assert len(large_entries(home)) == 2


def test_other_options_and_configs_get_programs_of_their_own(home):
    path = save(layers(inputs="float[3, 256] x"), home / "m.onnx")
    config = tune(path, budget=0, threads=1)
    for count, options in enumerate(
        [{"threads": 1}, {"threads": 2}, {"winograd": False}, {"config": config}], 1
    ):
        for _ in range(2):
            assert_right(InferenceSession(path, **options), layers(), FEED)
            assert len(large_entries(home)) == count


def test_a_stored_program_repeats_the_warnings_of_its_config(home):
    path = save(layers(inputs="float[3, 256] x"), home / "m.onnx")
    config = tune(
        path, budget=0, target="llvm -mcpu=x86-64" if os.uname().machine == "x86_64" else "llvm -mcpu=generic"
    )
    for _ in range(2):
        with pytest.warns(GraphTuneWarning, match="was tuned for"):
            InferenceSession(path, config)


@pytest.mark.parametrize("where", [0, 0.5, 0.999, "cut"])
def test_a_damaged_entry_is_replaced(home, where):
    path = save(layers(), home / "m.onnx")
    assert_answers(start(path), layers())
    for damaged in [large_entries(home), entries(home)]:
        for entry in damaged:
            data = bytearray(entry.read_bytes())
            if where == "cut":
                del data[len(data) // 2 :]
            else:
                data[int(where * len(data))] ^= 0x40
            entry.write_bytes(data)
        assert_answers(start(path), layers())
    before = identities(home)
    assert_answers(start(path), layers())
    assert identities(home) == before


def test_a_full_disk_costs_only_time(home):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    assert_answers(start(save(layers(), home / "m.onnx"), preexec_fn=limit_files), layers())
    assert not large_entries(home)


def test_a_folder_that_cannot_be_written_costs_only_time(home):
    (home / "cache/graph_tune").mkdir(parents=True)
    (home / "cache/graph_tune/programs").write_text("not even root can write below a file")
    assert_answers(start(save(layers(), home / "m.onnx")), layers())


def test_a_writer_that_is_killed_leaves_nothing_behind(home):
    model = layers(width=16384)
    path = save(model, home / "m.onnx")
    with start(path) as child:
        while child.poll() is None and not any(".unfinished" in entry.name for entry in entries(home)):
            time.sleep(0.001)
        child.send_signal(signal.SIGKILL)
    assert_answers(start(path), model)
    assert not any(".unfinished" in entry.name for entry in entries(home))


def test_six_writers_at_once_store_one_program(home):
    path = save(layers(), home / "m.onnx")
    for child in [start(path) for _ in range(6)]:
        assert_answers(child, layers())
    assert len(large_entries(home)) == 2


def test_the_entries_that_were_used_longest_ago_make_room(home, monkeypatch):
    monkeypatch.setenv("GRAPH_TUNE_CACHE_LIMIT", "2.6M")
    paths = [save(layers(seed, "float[3, 256] x"), home / f"{seed}.onnx") for seed in range(3)]
    stored = []
    for path in (paths[0], paths[1], paths[0], paths[2]):
        time.sleep(0.02)  # for the file system's clock
        InferenceSession(path)
        stored.append(set(large_entries(home)))
        assert sum(entry.stat().st_size for entry in entries(home)) <= 2.6 * 2**20
    assert stored[0] < stored[3]
    assert len(stored[1] - stored[3]) == 1


def test_a_limit_of_zero_turns_the_cache_off_and_a_malformed_one_is_refused(home, monkeypatch):
    path = save(layers(), home / "m.onnx")
    monkeypatch.setenv("GRAPH_TUNE_CACHE_LIMIT", "0")
    assert_right(InferenceSession(path), layers(), FEED)
    assert not entries(home)
    monkeypatch.setenv("GRAPH_TUNE_CACHE_LIMIT", "plenty")
    with pytest.raises(InputError, match='GRAPH_TUNE_CACHE_LIMIT is "plenty"'):
        InferenceSession(path)


def test_weights_from_bytes_or_a_temporary_folder_are_never_written(home, monkeypatch):
    (home / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(home / "scratch"))
    (home / "link.onnx").symlink_to(save(layers(), home / "scratch/m.onnx"))
    for source in (layers().SerializeToString(), home / "scratch/m.onnx", home / "link.onnx"):
        assert_right(InferenceSession(source), layers(), FEED)
    assert not entries(home)


def test_the_entries_of_a_model_that_is_gone_are_dropped(home):
    InferenceSession(save(layers(), home / "gone.onnx")).run(None, FEED)
    old = set(entries(home))
    (home / "gone.onnx").unlink()
    InferenceSession(save(layers(), home / "m.onnx"))
    assert not old & set(entries(home))


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("external", [False, True])
def test_overwriting_the_files_does_not_touch_a_session(home, monkeypatch, external, is_cached):
    monkeypatch.setenv("GRAPH_TUNE_CACHE_LIMIT", "1G" if is_cached else "0")
    model = layers()
    model.graph.input[0].type.tensor_type.ClearField("shape")
    path = save(model, home / "m.onnx", external)
    sessions = [InferenceSession(path), InferenceSession(path)]
    assert_right(sessions[0], model, FEED)
    InferenceSession(save(layers(7), path, external)).run(None, FEED)
    for session in sessions:
        for feed in (FEED, {"x": noise(2, 3, 256)}):  # another rank needs the model again
            assert_right(session, model, feed)


def test_a_stored_program_serves_only_the_shapes_that_it_is_for(home):
    model = open_model("float[n, 8] x, float[m, 8] z", "s = Add(x, z) y = Squeeze(s)")
    path = save(model, home / "m.onnx")
    for rows in [(4, 4), (4, 1), (1, 1), (1, 5), (6, 6), (1, 1)]:
        assert_right(InferenceSession(path), model, {"x": noise(rows[0], 8), "z": noise(rows[1], 8, seed=1)})


def test_what_is_compiled_does_not_depend_on_the_first_request():
    model = open_model("float[n, 16, h, v] x", "y = Conv <pads = [1, 1, 1, 1]> (x, w)", w=noise(32, 16, 3, 3))
    results = []
    for first in [(1, 16, 3, 2), (3, 16, 300, 200)]:
        session = InferenceSession(model)
        session.run(None, {"x": noise(*first)})
        results.append((session.weights_bytes, session.run(None, {"x": noise(1, 16, 40, 40)})[0].tobytes()))
    assert results[0] == results[1]


@pytest.mark.usefixtures("with_provider")
def test_a_config_applies_once_its_rounded_weights_have_been_copied(home, capfd):
    path = save(layers(inputs="float[16, 256] x"), home / "m.onnx")
    feeds = [{"x": noise(16, 256, seed=i)} for i in range(9)]
    pins = {"y": "int4-blocks"}
    tune(path, output=home / "c.json", calibration=feeds, budget=0, max_error=0.5, pins=pins)
    (weights,) = home.glob("c.*.npz")

    def status():
        options = {"config": str(home / "c.json"), "prints_status": "1"}
        script = (
            f"graph_tune.provider.enable(**{options}); onnxruntime.InferenceSession('{path}').run(None, feed)"
        )
        start = "import graph_tune.provider, numpy, onnxruntime; feed = {'x': numpy.ones((16, 256), 'f')}; "
        subprocess.run([sys.executable, "-c", start + script], check=True)
        return capfd.readouterr().err

    weights.rename(home / "elsewhere")
    assert "rounded weights are missing" in status()
    (home / "elsewhere").rename(weights)
    assert status().endswith("c.json\n")
