"""What each release stored still opens, and programs that follow its manual still run."""

import json
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from graph_tune import GraphTuneWarning, InferenceSession, InputError, Records, tune
from models import assert_right, command, model_for, noise

RELEASED = Path(__file__).parents[1] / "released"

MODELS = [
    (path.parent.name, path.stem) for path in sorted(RELEASED.glob("*/*.onnx")) if path.stem != "masked"
]
# The nodes that are computed in another way now.
REVISED = {("0.1", "softplus"): ["soft"], ("0.1", "division"): ["whole"]}
REVISED |= {("0.1", "transformer"): ["kt", "mixed"], ("0.2", "transformer"): ["mixed"]}


@pytest.fixture(params=["0.1", "0.2"])
def release(request):
    return request.param


@pytest.fixture
def stored(tmp_path, release):
    return shutil.copytree(RELEASED / release, tmp_path / "stored")


def feed_for(model):
    ports = {port.name: port.type.tensor_type for port in model.graph.input}
    values = {name: noise(*(d.dim_value or 5 for d in port.shape.dim)) for name, port in ports.items()}
    types = {name: onnx.helper.tensor_dtype_to_np_dtype(port.elem_type) for name, port in ports.items()}
    return {
        name: a if types[name] == np.float32 else np.ones_like(a, types[name]) for name, a in values.items()
    }


def explain(stored, name):
    words = ["--config", f"{name}.json", "--records", f"{name}.jsonl", "--json"]
    return command(stored, "explain", f"{name}.onnx", *words)


@pytest.mark.parametrize(("release", "name"), [case for case in MODELS if case[1] != "product"])
def test_a_stored_config_applies_as_before_but_for_revised_nodes(stored, release, name):
    revised = REVISED.get((release, name), [])

    def choices(text):
        keys = ("name", "computation", "layouts", "schedule", "fused")
        # A profile is of one network, and does not count once that has other steps.
        keys += () if revised else ("measured",)
        steps = [step for step in json.loads(text)["steps"] if step["name"].split("/")[0] not in revised]
        return [{key: step[key] for key in keys} for step in steps]

    done = explain(stored, name)
    assert choices(done.stdout) == choices((stored / f"{name}.steps.json").read_text())
    assert [node for node in revised if f'"{node}"' in done.stderr] == revised
    assert bool(done.stderr) == bool(revised)


@pytest.mark.filterwarnings("ignore::graph_tune.GraphTuneWarning")
@pytest.mark.parametrize(("release", "name"), [case for case in MODELS if case[1] != "precision"])
def test_a_stored_config_gives_right_answers(stored, name):
    model = onnx.load(stored / f"{name}.onnx")
    assert_right(InferenceSession(model, stored / f"{name}.json"), model, feed_for(model))


@pytest.mark.filterwarnings("ignore::graph_tune.GraphTuneWarning")
@pytest.mark.parametrize("release", ["0.2"])
def test_a_stored_config_with_precision_gives_the_outputs_that_it_gave(stored):
    feed, then = dict(np.load(stored / "precision.in.npz")), np.load(stored / "precision.out.npz")["y"]
    (now,) = InferenceSession(stored / "precision.onnx", stored / "precision.json").run(None, feed)
    (unrounded,) = InferenceSession(stored / "precision.onnx").run(None, feed)
    assert np.std(now - then) < 0.1 * np.std(unrounded - then)


@pytest.mark.filterwarnings("ignore::graph_tune.GraphTuneWarning")
@pytest.mark.parametrize("release", ["0.2"])
def test_a_stored_config_with_precision_keeps_nan(stored):
    feed = {"x": np.load(stored / "precision.in.npz")["x"] * np.float32("nan")}
    assert np.isnan(
        InferenceSession(stored / "precision.onnx", stored / "precision.json").run(None, feed)
    ).all()


@pytest.mark.filterwarnings("ignore::graph_tune.GraphTuneWarning")
@pytest.mark.parametrize("release", ["0.2"])
def test_a_stored_config_with_precision_knows_its_weights_beside_a_large_mask(stored):
    feed = {"x": noise(1, 1024, 64)}
    (narrow,) = InferenceSession(stored / "masked.onnx", stored / "masked.json").run(None, feed)
    (unrounded,) = InferenceSession(stored / "masked.onnx").run(None, feed)
    assert 0.001 < np.std(narrow - unrounded) / np.std(unrounded) < 0.05


@pytest.mark.parametrize("release", ["0.2"])
def test_a_node_that_was_stored_with_strassens_algorithm_runs_direct(stored):
    assert all("strassen" in (stored / name).read_text() for name in ("product.json", "product.jsonl"))
    done = explain(stored, "product")
    (step,) = json.loads(done.stdout)["steps"]
    assert step["schedule"].startswith("direct")
    assert not done.stderr
    words = ["--records", "product.jsonl", "--budget", "0", "--mcpu", "haswell", "--threads", "2"]
    command(stored, "product.onnx", *words, "-o", "again.json")
    assert "strassen" not in (stored / "again.json").read_text()


@pytest.mark.parametrize(
    ("release", "name"),
    [case for case in MODELS if case not in REVISED and case[1] not in ("range", "precision")],
)
def test_the_keys_of_workloads_are_the_stored_ones(stored, name):
    keys = {
        task["computation"]
        for task in json.loads(command(stored, "inspect", f"{name}.onnx", "--json").stdout)["tasks"]
    }
    config = json.loads((stored / f"{name}.json").read_text())
    assert {
        node["computation"] for node in config["nodes"] if "computation" in node and "fused" not in node
    } <= keys


def test_stored_records_and_libraries_open_whole(stored):
    best = set()
    for path in stored.glob("*.jsonl"):
        lines = path.read_text().splitlines()
        records = Records.read(path)
        assert [json.loads(str(record)) for record in records] == [json.loads(line) for line in lines]
        if path.stem != "product":  # the release left these out of its library
            best |= {(record.computation, record.layouts) for record in records.best()}
    listed = command(stored, "library", "list", "--library", "library.db", "--json").stdout.splitlines()
    assert {(entry.computation, entry.layouts) for entry in Records.from_string("\n".join(listed))} == best


def test_a_stored_library_runs_and_its_header_fits_a_new_one(stored):
    model = onnx.load(stored / "shuffle.onnx")
    feed = feed_for(model)
    np.savez(stored / "in.npz", **feed)
    command(stored, "run", "libnet.so", "-i", "in.npz", "-o", "out.npz")
    (expected,) = InferenceSession(model).run(None, feed)
    np.testing.assert_allclose(np.load(stored / "out.npz")["y"], expected, atol=1e-4)
    assert "x86-64" in command(stored, "inspect", "libnet.so").stdout

    (stored / "new").mkdir()
    command(
        stored,
        "compile",
        "shuffle.onnx",
        "--config",
        "shuffle.json",
        "--mcpu",
        "x86-64",
        "-o",
        "new/libnet.so",
    )
    for folder in (".", "new"):
        link = [f"-L{folder}", "-lnet", f"-Wl,-rpath,{folder}"]
        subprocess.run(["cc", "-I.", RELEASED / "programs/from_c.c", *link], cwd=stored, check=True)
        raw = subprocess.run(
            ["./a.out"], cwd=stored, input=feed["x"].tobytes(), stdout=subprocess.PIPE, check=True
        )
        np.testing.assert_allclose(np.frombuffer(raw.stdout, np.float32), expected.ravel(), atol=1e-4)


@pytest.mark.parametrize("release", ["0.2"])
def test_a_stored_library_whose_shapes_vary_runs(stored):
    for shape in [(1, 16, 7, 20), (3, 16, 40, 20)]:
        np.savez(stored / "in.npz", x=noise(*shape))
        command(stored, "run", "libshaped.so", "-i", "in.npz", "-o", "out.npz")
        (expected,) = InferenceSession(stored / "range.onnx").run(None, {"x": noise(*shape)})
        np.testing.assert_allclose(np.load(stored / "out.npz")["y"], expected, atol=1e-4)


@pytest.mark.parametrize("release", ["0.1"])
def test_a_program_from_the_python_manual_runs(stored, monkeypatch):
    monkeypatch.chdir(stored)
    program = runpy.run_path(str(RELEASED / "programs/from_python.py"))
    assert_right(program["session"], onnx.load("chain.onnx"), program["feed"])
    assert (stored / "tuned.h").exists()


def test_a_config_of_version_1_applies_to_a_model_with_the_same_layers():
    stored = RELEASED / "0.1"
    model = onnx.load(stored / "softplus.onnx")
    model.graph.node[-1].op_type = "Tanh"
    with pytest.warns(GraphTuneWarning) as caught:
        assert_right(InferenceSession(model, stored / "softplus.json"), model, feed_for(model))
    assert sum('"soft", "y"' in str(warning.message) for warning in caught) == 1

    model = onnx.load(stored / "softplus.onnx")
    model.graph.node[2].input[1] = "w1"  # the layer of the Softplus gets another window
    model.graph.node[2].attribute.append(onnx.helper.make_attribute("pads", [1] * 4))
    with pytest.raises(InputError, match="another model"):
        InferenceSession(model, stored / "softplus.json")


def scaled(activation, factor):
    nodes = f"a = MatMul(x, w) b = {activation}(a) y = Add(b, f)"
    return model_for(nodes, {"x": noise(8, 16)}, w=noise(16, 16), f=factor)


def test_the_fingerprint_tells_new_weights_from_another_model(recwarn):
    config = tune(scaled("Relu", 0.3), budget=0).config
    retrained = scaled("Relu", 0.7)
    assert_right(InferenceSession(retrained, config), retrained, {"x": noise(8, 16)})
    assert not recwarn
    with pytest.raises(InputError, match="another model"):
        InferenceSession(scaled("Softplus", 0.3), config)
    with pytest.warns(GraphTuneWarning, match='"y"'):
        InferenceSession(retrained, config.replace('"name": "y"', '"name": "an older name"'))


def test_a_config_for_another_factor_of_a_resize_is_refused():
    def enlarged(factor):
        feed = {"x": noise(1, 8, 6, 6)}
        return model_for(
            "r = Resize(x, , s) y = Conv(r, w)", feed, s=[1.0, 1, factor, factor], w=noise(8, 8, 3, 3)
        )

    with pytest.raises(InputError, match="another model"):
        InferenceSession(enlarged(4), tune(enlarged(2), budget=0))
