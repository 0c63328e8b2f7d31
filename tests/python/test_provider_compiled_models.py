"""With ep.context_enable, ONNX Runtime writes a model that the provider loads again."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from graph_tune import provider
from models import assert_right, noise, open_model
from sessions import WEIGHTS, nodes_run, plain_session, session_of, settings_with

pytestmark = pytest.mark.usefixtures("with_provider")

WHOLE = "a = Conv(x, w) r = Relu(a) y = Conv(r, w)"
PARTED = "a = Conv(x, w) s = Shrink(a) y = Conv(s, w)"


def image(batch=1):
    return {"x": noise(batch, 32, 12, 12)}


def written(model, embeds=False, **options):
    """The session that has written out/compiled.onnx."""
    Path("out").mkdir()
    entries = {"enable": "1", "file_path": "out/compiled.onnx", "embed_mode": str(int(embeds))}
    settings = options.pop("settings", settings_with())
    for key, value in entries.items():
        settings.add_session_config_entry(f"ep.context_{key}", value)
    return session_of(model, settings=settings, **options)


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("embeds", [False, True])
@pytest.mark.parametrize(("nodes", "partitions"), [(WHOLE, 1), (PARTED, 2)])
def test_a_compiled_model_loads_from_another_folder(nodes, partitions, embeds, by_hand, capfd):
    model = open_model("float[n, 32, 12, 12] x", nodes, **WEIGHTS)
    assert_right(written(model, embeds, by_hand=by_hand), model, image())
    shutil.move("out", "moved")
    assert operators("moved/compiled.onnx").count("EPContext") == partitions
    assert not onnx.load("moved/compiled.onnx").graph.initializer
    assert len(list(Path("moved").iterdir())) == (1 if embeds else 1 + 2 * partitions)
    session = session_of("moved/compiled.onnx", by_hand=by_hand)
    for batch in (2, 1):
        assert_right(session, model, image(batch))
    assert nodes_run(session)["ours"] == 2 * partitions
    assert "takes a part of the model back" not in capfd.readouterr().err


def test_the_shapes_that_a_file_states_stay_hints():
    model = onnx.shape_inference.infer_shapes(open_model("float[1, 32, 12, 12] x", PARTED, **WEIGHTS))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    written(model)
    assert_right(session_of("out/compiled.onnx"), model, image(3))


def test_branches_are_part_of_a_compiled_model():
    nodes = """a = MatMul(x, w)
        y = If(wide) <then_branch = t () => (float[?, ?] p) { p = MatMul(a, w) },
                      else_branch = e () => (float[?, ?] q) { q = Relu(a) }>"""
    model = open_model("float[n, 64] x, bool wide", nodes, w=noise(64, 64) / 8)
    written(model)
    session = session_of("out/compiled.onnx")
    for wide in (True, False):
        assert_right(session, model, {"x": noise(3, 64), "wide": np.array(wide)})


def test_the_session_that_writes_one_honours_its_own_weights():
    model = open_model("float[n, 32, 12, 12] x", WHOLE, **WEIGHTS)
    settings, doubled = settings_with(), 2 * WEIGHTS["w"]
    value = onnxruntime.OrtValue.ortvalue_from_numpy(doubled)
    settings.add_initializer("w", value)
    replaced = open_model("float[n, 32, 12, 12] x", WHOLE, w=doubled)
    assert_right(written(model, settings=settings), replaced, image())


def test_the_model_compiler_writes_one():
    model = open_model("float[n, 32, 12, 12] x", WHOLE, **WEIGHTS)
    onnx.save(model, "m.onnx")
    provider.enable()
    settings = settings_with()
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider.NAME]
    settings.add_provider_for_devices(devices, {})
    onnxruntime.ModelCompiler(settings, "m.onnx").compile_to_file("compiled.onnx")
    assert operators("compiled.onnx") == ["EPContext"]
    assert_right(plain_session("compiled.onnx"), model, image())


def test_one_that_comes_as_bytes_needs_its_path():
    model = open_model("float[n, 32, 12, 12] x", WHOLE, **WEIGHTS)
    written(model)
    compiled = onnx.load("out/compiled.onnx")
    settings = settings_with({"ep.context_file_path": "out/compiled.onnx"})
    assert_right(session_of(compiled, settings=settings), model, image())
    with pytest.raises(Exception, match=r"set ep\.context_file_path"):
        session_of(compiled, by_hand=True)


def test_it_reads_no_file_outside_its_folder():
    written(open_model("float[n, 32, 12, 12] x", WHOLE, **WEIGHTS))
    compiled = onnx.load("out/compiled.onnx")
    (content,) = (a for a in compiled.graph.node[0].attribute if a.name == "ep_cache_context")
    content.s = b"out/" + content.s
    onnx.save(compiled, "above.onnx")
    with pytest.raises(Exception, match="not in its folder"):
        session_of("above.onnx", by_hand=True)
