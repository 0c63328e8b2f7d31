import json
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import graph_tune
import numpy as np
import onnx
import onnxruntime
import pytest
from graph_tune import InferenceSession, InputError
from models import (
    assert_right,
    command,
    convnet,
    encoder,
    image,
    make_model,
    model_for,
    noise,
    reference_session,
    tokens,
)
from onnx import TensorProto, helper


def test_a_path_bytes_and_a_proto_all_give_the_outputs_of_onnx_runtime(model_path):
    for source in (model_path, str(model_path), model_path.read_bytes(), convnet()):
        assert_right(InferenceSession(source, providers=["CPUExecutionProvider"]), convnet(), image())


def test_inputs_and_outputs_are_described_as_onnx_runtime_does():
    ours, theirs = InferenceSession(encoder()), reference_session(encoder())
    described = [
        [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()]
        for session in (ours, theirs)
    ]
    assert described[0] == described[1]


def test_outputs_come_in_the_order_asked_for_and_outlive_later_runs():
    session = InferenceSession(convnet())
    scores, features = session.run(None, image())
    chosen = session.run(["features", "scores"], image())
    session.run(None, {"image": noise(1, 3, 16, 16, seed=9)})
    del session
    np.testing.assert_array_equal(chosen[0], features)
    np.testing.assert_array_equal(chosen[1], scores)
    assert scores.flags.writeable


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64", "uint8", "bool"])
@pytest.mark.parametrize("shape", [[], [0, 2], [2, 3]])
def test_every_element_type_passes_through(dtype, shape):
    port = (helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
    model = make_model([helper.make_node("Identity", ["x"], ["y"])], {"x": port}, {"y": port})
    x = (np.arange(1, 1 + np.prod(shape)) % 3).reshape(shape).astype(dtype)
    np.testing.assert_array_equal(InferenceSession(model).run(None, {"x": x})[0], x, strict=True)


def test_strided_misaligned_and_read_only_arrays_are_read_right():
    session, x = InferenceSession(convnet()), image()["image"]
    misaligned = np.frombuffer(b"?" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    read_only = np.frombuffer(x.tobytes(), np.float32).reshape(x.shape)
    for view in (np.asfortranarray(x), x.repeat(2, axis=3)[..., ::2], misaligned, read_only):
        np.testing.assert_array_equal(session.run(None, {"image": view})[0], session.run(None, image())[0])


def test_numpy_copies_neither_an_input_nor_an_output():
    x = noise(1 << 18)
    session = InferenceSession(
        make_model([helper.make_node("Relu", ["x"], ["y"])], {"x": ["n"]}, {"y": ["n"]})
    )
    tracemalloc.start()
    (y,) = session.run(None, {"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    np.testing.assert_array_equal(y, np.maximum(x, 0))


@pytest.mark.parametrize("batch", [1, "batch"])
@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {}, 'input "image" is missing'),
        (None, image() | {"mask": noise(1)}, 'no input "mask"'),
        (None, {"image": noise(1, 3, 16, 17)}, "wrong shape"),
        (None, {"image": noise(3, 16, 16)}, r"shape.*\[3, ?16, ?16\]"),
        (None, {"image": np.zeros((1, 3, 16, 16))}, "is float64.*takes float32"),
        (None, {"image": np.zeros((1, 3, 16, 16), ">f4")}, '"image" is >f4'),
        (None, {"image": np.zeros((1, 3, 16, 16), np.int32)}, "wrong type"),
        (["logits"], image(), 'no output "logits"'),
    ],
)
def test_a_bad_call_is_named_and_leaves_the_session_usable(batch, names, feed, message):
    session = InferenceSession(convnet(batch))
    with pytest.raises(InputError, match=message):
        session.run(names, feed)
    assert_right(session, convnet(), image())


def test_an_index_out_of_range_is_an_error():
    with pytest.raises(InputError, match="out of range"):
        InferenceSession(encoder()).run(None, {"tokens": np.array([[10]])})


def test_a_bad_model_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match=r"missing\\xff\.onnx"):
        InferenceSession(tmp_path / "missing\udcff.onnx")
    with pytest.raises(InputError, match="HTML"):
        InferenceSession(b"<html>")
    with pytest.raises(TypeError, match="not int"):
        InferenceSession(3)
    nodes = [helper.make_node("Mystery", ["x"], ["y"], domain="example")]
    with pytest.raises(graph_tune.UnsupportedError, match="Mystery"):
        InferenceSession(make_model(nodes, {"x": ["length"]}, {"y": ["length"]}))


def test_a_config_is_a_result_its_text_or_a_file(tuned, tmp_path):
    result, _ = tuned
    (tmp_path / "best.json").write_bytes(b"\xef\xbb\xbf" + result.config.replace("\n", "\r\n").encode())
    for config in (result, result.config, "\ufeff" + result.config, tmp_path / "best.json"):
        session = InferenceSession(convnet("batch"), config)
        assert session.cached_shapes == [{"image": [2, 3, 16, 16]}]
        assert_right(session, convnet("batch"), image(2))


def test_a_config_of_another_model_is_refused_at_once(tuned):
    nodes = [helper.make_node("Relu", ["image"], ["y"])]
    with pytest.raises(InputError, match="another model"):
        InferenceSession(make_model(nodes, {"image": ["batch", 3, 16, 16]}, {"y": None}), tuned[0])


def test_the_tuned_batch_keeps_its_form_and_all_others_share_one(tuned):
    session = InferenceSession(convnet("batch"), tuned[0], cache_size=2)
    for batch, cached in [(1, [-1, 2]), (2, [2, -1]), (5, [-1, 2]), (2, [2, -1])]:
        assert_right(session, convnet("batch"), image(batch))
        assert [shapes["image"][0] for shapes in session.cached_shapes] == cached


def test_the_steps_of_a_recurrent_layer_share_their_packed_weights(tmp_path):
    weights = {"w": noise(1, 192, 8), "r": noise(1, 192, 64), "b": noise(1, 384)}
    nodes = "y = GRU <hidden_size = 64, linear_before_reset = 1> (x, w, r, b)"
    onnx.save(model_for(nodes, {"x": noise(50, 4, 8)}, **weights), tmp_path / "m.onnx")
    packed = json.loads(command(tmp_path, "bench", "m.onnx", "--repeat", 1, "--json").stdout)["weights_bytes"]
    assert packed < 3 * weights["r"].nbytes


def test_a_new_length_shares_the_packed_weights_of_the_nearest_config():
    weights = noise(128, 256)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    model = make_model(nodes, {"x": ["length", 128]}, {"y": ["length", 256]}, {"w": weights})

    # The width of the register tile decides how the weights are packed.
    def config(length, vectors):
        config = json.loads(graph_tune.tune(model, dims={"length": length}, budget=0, threads=1).config)
        config["nodes"][-1]["schedule"] = f"direct pixels=6 vectors={vectors} unroll=4"
        return json.dumps(config)

    configs = [config(12, vectors=2), config(240, vectors=1)]
    for length, packings in [(18, 2), (180, 1)]:
        session = InferenceSession(model, configs, cache_size=2)
        assert session.weights_bytes // weights.nbytes == 2
        assert_right(session, model, {"x": noise(length, 128)})  # which drives out length 12
        assert session.weights_bytes // weights.nbytes == packings


def test_external_data_is_found_after_a_change_of_folder(tmp_path, monkeypatch):
    onnx.save(encoder(), tmp_path / "net.onnx", save_as_external_data=True, location="weights")
    monkeypatch.chdir(tmp_path)
    session = InferenceSession("net.onnx")
    monkeypatch.chdir(tmp_path.parent)
    assert_right(session, encoder(), tokens(2, 3))


def test_threads_share_a_session_whose_cache_is_too_small_for_them():
    session, reference = InferenceSession(encoder(), cache_size=1), reference_session(encoder())
    feeds = [tokens(1, 1 + turn % 3) for turn in range(12)]
    with ThreadPoolExecutor(3) as pool:
        for feed, (states,) in zip(feeds, pool.map(lambda feed: session.run(None, feed), feeds), strict=True):
            np.testing.assert_allclose(states, reference.run(None, feed)[0], atol=1e-3)


def test_a_run_lets_other_threads_have_the_gil():
    port = (TensorProto.FLOAT, [1 << 18])
    session = InferenceSession(make_model([helper.make_node("Exp", ["x"], ["y"])], {"x": port}, {"y": port}))
    feed, runs, stop = {"x": noise(1 << 18)}, [], []

    def run():
        while not stop and len(runs) < 100_000:
            runs.append(session.run(None, feed)[0].size)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e6)  # so the thread keeps the GIL unless it gives it up
    try:
        thread = threading.Thread(target=run)
        thread.start()
        stop.append(True)
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert 0 < len(runs) < 100_000


def test_a_notice_is_a_warning_at_the_callers_line():
    with pytest.warns(graph_tune.GraphTuneWarning, match="batch of 1") as caught:
        graph_tune.tune(convnet("batch"), budget=0)
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_it_takes_what_callers_of_onnx_runtime_pass():
    model, options = encoder(), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    helper.set_model_props(model, {"labels": "a b"})
    model.graph.output[0].type.tensor_type.ClearField("shape")
    source = model.SerializeToString()
    expected = InferenceSession(model=model).run(None, {"tokens": np.array([[1, 2]])})
    for session in (
        InferenceSession(source, options, [("CPUExecutionProvider", {})]),
        InferenceSession(source, None, ["CPUExecutionProvider"], [{}]),
        InferenceSession(path_or_bytes=source, sess_options=options),
    ):
        np.testing.assert_array_equal(
            session.run(None, {"tokens": [[1, 2]]}, onnxruntime.RunOptions()), expected
        )
    assert session.get_modelmeta().custom_metadata_map == {"labels": "a b"}
    assert session.get_outputs()[0].shape is None
    with pytest.raises(InputError, match="no array of int64"):
        session.run(None, {"tokens": [[1.5]]})
