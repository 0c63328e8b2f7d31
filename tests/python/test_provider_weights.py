"""Sessions that replace a model's weights, and the configs that sessions take."""

import os
from pathlib import Path

import graph_tune
import numpy as np
import onnx
import onnxruntime
import pytest
from models import assert_right, convnet, deep_convnet, image, noise, open_model
from sessions import WEIGHTS, assert_alike, nodes_run, plain_session, session_of, settings_with

pytestmark = pytest.mark.usefixtures("with_provider")
FEED = {"x": noise(1, 32, 16, 16)}


def replacing(name, value, is_external=False):
    """At higher levels, ONNX Runtime reorders the file's weights of a convolution before it replaces them."""
    settings = settings_with(graph_optimization_level=onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC)
    if is_external:
        settings.add_external_initializers([name], [value])
    else:
        settings.add_initializer(name, value)
    return settings


def tuned_narrow(model, name="m", **saving):
    """Gives the answer to FEED with the config, which its rounding tells from any other."""
    onnx.save(model, f"{name}.onnx", **saving)
    others = {port.name: noise(3) for port in model.graph.input if port.name == "unread"}
    feeds = [{"x": noise(1, 32, 16, 16, seed=seed)} | others for seed in range(8)]
    graph_tune.tune(
        f"{name}.onnx", output=f"{name}.json", budget=0, max_error=0.2, calibration=feeds, pins={"t1": "int8"}
    )
    own, exact = (
        graph_tune.InferenceSession(f"{name}.onnx", config, threads=2).run(None, FEED | others)[0]
        for config in (f"{name}.json", None)
    )
    assert (own - exact).std() > 1e-3 * exact.std()
    return own


def small_convnet():
    return deep_convnet(side=16, layers=2)


def listing_its_weights(model):
    for weights in model.graph.initializer:
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(weights.name, weights.data_type, weights.dims)
        )
    return model


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("has_config", [False, True])
def test_a_shared_initializer_takes_the_place_of_the_files(has_config, by_hand):
    onnx.save(small_convnet(), "m.onnx")
    graph_tune.tune("m.onnx", output="c.json", budget=0)
    value = onnxruntime.OrtValue.ortvalue_from_numpy(noise(32, 32, 3, 3, seed=9))
    options = {"config": "c.json"} if has_config else {}
    session = session_of("m.onnx", settings=replacing("w1", value), by_hand=by_hand, **options)
    assert_alike(session, plain_session("m.onnx", replacing("w1", value)), FEED)
    assert nodes_run(session) == {"ours": 1}


@pytest.mark.parametrize("side", [3, 16])
def test_a_shared_initializer_reaches_a_branch(side):
    """The small branch is taken with its If, and the large one alone."""
    nodes = """a = Relu(x) b = Neg(a) y = If(c) <
        then_branch = one () => (float[1, 32, h, h] t) { t = Conv(b, w) },
        else_branch = other () => (float[1, 32, h, h] e) { e = Conv(a, w) }>"""
    model = open_model(f"float[1, 32, {side}, {side}] x, bool c", nodes, **WEIGHTS)
    value = onnxruntime.OrtValue.ortvalue_from_numpy(noise(32, 32, 3, 3, seed=9))
    session = session_of(model, settings=replacing("w", value))
    feed = {"x": noise(1, 32, side, side), "c": np.array(True)}
    assert_alike(session, plain_session(model, replacing("w", value)), feed)
    assert "Conv" not in nodes_run(session)


@pytest.mark.parametrize("name", ["w1", "w2"])
def test_an_external_initializer_is_seen_beside_a_config(name):
    """ONNX Runtime folds the batch norm into w1, so no weight has that name afterwards."""
    model = convnet()
    shape = next(weights.dims for weights in model.graph.initializer if weights.name == name)
    onnx.save(model, "m.onnx", save_as_external_data=True, size_threshold=256)
    graph_tune.tune("m.onnx", output="c.json", budget=0)
    value = onnxruntime.OrtValue.ortvalue_from_numpy(noise(*shape, seed=9))
    session = session_of("m.onnx", settings=replacing(name, value, True), config="c.json")
    assert_alike(session, plain_session("m.onnx", replacing(name, value, True)), image())
    assert nodes_run(session) == {"ours": 1}


@pytest.mark.parametrize("first", ["default", "fed", "fed with the default"])
def test_an_initializer_that_is_listed_as_an_input_may_be_fed(first):
    weights = {"w": noise(64, 64), "b": noise(64)}
    model = listing_its_weights(
        open_model("float[4, 64] x", "m = MatMul(x, w) r = Relu(m) y = Add(r, b)", **weights)
    )
    session, feed, own = session_of(model), {"x": noise(4, 64)}, weights["w"].copy()
    assert_right(session, model, feed | {"default": {}, "fed": {"w": -own}}.get(first, {"w": own}))
    own *= 2
    for more in ({"w": own}, {}, {"b": noise(64, seed=1)}, {}):
        assert_right(session, model, feed | more)
    assert nodes_run(session) == {"ours": 5}


def test_each_session_takes_the_config_of_its_model(capfd):
    retrained = small_convnet()
    retrained.graph.initializer[0].raw_data = noise(32, 32, 3, 3, seed=9).tobytes()
    answers = {"a": tuned_narrow(small_convnet(), "a"), "b": tuned_narrow(retrained, "b")}
    configs = [Path("a.json"), "b.json"]
    for name, answer in answers.items():
        for source in (f"{name}.onnx", onnx.load(f"{name}.onnx")):
            np.testing.assert_array_equal(session_of(source, config=configs).run(None, FEED)[0], answer)
    for model, feed in [(convnet(), image()), (deep_convnet(side=16, layers=3), FEED)]:
        onnx.save(model, "other.onnx")
        for source in (model, "other.onnx"):
            session = session_of(source, config=configs)
            assert_right(session, model, feed)
            assert nodes_run(session) == {"ours": 1}
    assert "graph_tune" not in capfd.readouterr().err


def test_the_named_file_serves_only_sessions_of_its_own_bytes():
    answer = tuned_narrow(small_convnet())
    options = {"config": "m.json", "model": "m.onnx", "by_hand": True}
    np.testing.assert_array_equal(session_of(small_convnet(), **options).run(None, FEED)[0], answer)
    other = small_convnet()
    other.graph.node[-1].op_type = "Relu"
    assert_right(session_of(other, **options), other, FEED)


def test_a_config_that_cannot_apply_is_reported(capfd):
    tuned_narrow(small_convnet())
    retrained = small_convnet()
    retrained.graph.initializer[0].raw_data = noise(32, 32, 3, 3, seed=9).tobytes()
    assert_right(session_of(retrained, config="m.json"), retrained, FEED)
    assert "found for other weights" in capfd.readouterr().err


def with_a_function(model):
    body = '<domain: "local", opset_import: ["" : 20]> Squash (a) => (b) { s = Add(a, a) b = Tanh(s) }'
    model.functions.append(onnx.parser.parse_function(body))
    model.opset_import.append(onnx.helper.make_opsetid("local", 1))
    model.graph.node.insert(1, onnx.helper.make_node("Squash", ["x"], ["squashed"], domain="local"))
    model.graph.node[2].input[0] = "squashed"
    return model


def with_idle_ports(model):
    model.graph.input.append(onnx.helper.make_tensor_value_info("unread", onnx.TensorProto.FLOAT, [3]))
    model.graph.node.append(onnx.helper.make_node("Shape", ["x"], ["shape"]))
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info("shape"))
    return model


@pytest.mark.parametrize("edit", [with_a_function, listing_its_weights, with_idle_ports])
def test_a_config_survives_what_onnx_runtime_does_to_the_model(edit):
    answer = tuned_narrow(edit(small_convnet()))
    feed = FEED | ({"unread": noise(3)} if edit is with_idle_ports else {})
    np.testing.assert_array_equal(session_of("m.onnx", config="m.json").run(None, feed)[0], answer)


def test_a_session_with_a_config_follows_a_weight_that_is_fed():
    model = listing_its_weights(small_convnet())
    onnx.save(model, "m.onnx")
    graph_tune.tune("m.onnx", output="c.json", budget=0)
    session = session_of("m.onnx", config="c.json")
    for more in ({}, {"w1": noise(32, 32, 3, 3, seed=9)}, {}):
        assert_right(session, model, FEED | more)


@pytest.mark.parametrize("level", ["ORT_ENABLE_ALL", "ORT_DISABLE_ALL"])
def test_a_config_serves_external_data_and_overridden_dimensions(level):
    model = small_convnet()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    model.graph.node.extend(onnx.parser.parse_graph("g () => () { s = Shape(x) z = Expand(t0, s) }").node)
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info("z"))
    answer = tuned_narrow(model, save_as_external_data=True)
    settings = settings_with(graph_optimization_level=getattr(onnxruntime.GraphOptimizationLevel, level))
    settings.add_free_dimension_override_by_name("batch", 1)
    session = session_of("m.onnx", settings=settings, config="m.json")
    np.testing.assert_array_equal(session.run(None, FEED)[0], answer)


def test_a_config_is_found_after_a_change_of_folder():
    answer, path = tuned_narrow(small_convnet()), os.path.abspath("m.onnx")
    graph_tune.provider.enable(config="m.json", threads=2)
    os.chdir("..")
    np.testing.assert_array_equal(plain_session(path).run(None, FEED)[0], answer)
