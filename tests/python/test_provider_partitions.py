"""What the provider takes of a model, and that its parts compute what ONNX Runtime would."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from models import assert_right, noise, open_model
from sessions import WEIGHTS, assert_alike, nodes_run, plain_session, session_of, settings_with

pytestmark = pytest.mark.usefixtures("with_provider")
FALLS_BACK = "takes a part of the model back"


def test_a_batch_that_was_opened_by_hand_runs_at_any_size(capfd):
    model = open_model("float[1, 32, 12, 12] x", "a = Conv(x, w) s = Shrink(a) y = Conv(s, w)", **WEIGHTS)
    model = onnx.shape_inference.infer_shapes(model)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    session = session_of(model)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: assert_right(session, model, {"x": noise(n, 32, 12, 12)}), [1, 4, 2, 1] * 3))
    assert nodes_run(session)["ours"] == 24
    assert FALLS_BACK not in capfd.readouterr().err


def test_a_pool_may_give_fewer_rows_than_were_inferred():
    nodes = """p = LpPool <kernel_shape = [2, 2], strides = [3, 3], ceil_mode = 1> (x) s = Shrink(p)
               y = Conv(s, w)"""
    model = open_model("float[1, 32, 30, 30] x", nodes, **WEIGHTS)
    session = session_of(model)
    assert_right(session, model, {"x": noise(1, 32, 30, 30)})
    assert nodes_run(session)["ours"] == 1


def test_a_carried_tensor_outgrows_the_shape_that_its_body_declares(capfd):
    nodes = """y = Loop(turns, , x)
        <body = turn (int64 i, bool go, float[8, 128] v) => (bool on, float[n, 128] u) {
        on = Identity(go) m = MatMul(v, w) t = Tanh(m) u = Concat <axis = 0> (v, t) }>"""
    model = open_model("float[8, 128] x", nodes, turns=3, w=noise(128, 128) / 11)
    session = session_of(model)
    assert_right(session, model, {"x": noise(8, 128)})
    assert nodes_run(session)["ours"] == 3
    assert FALLS_BACK not in capfd.readouterr().err


def branches_of_two_ranks():
    """graph_tune refuses it, but only once it knows the rank of x."""
    nodes = """a = MatMul(x, w) y = If(c) <then_branch = one () => (float[] t) { t = Relu(a) },
        else_branch = other () => (float[] e) { e = ReduceMax <keepdims = 0> (a) }>"""
    model = open_model("float[] x, bool c", nodes, w=noise(16, 16))
    model.graph.input[0].type.tensor_type.ClearField("shape")
    for branch in model.graph.node[1].attribute:
        branch.g.output[0].type.tensor_type.ClearField("shape")
    return model


def test_a_refusal_that_needs_the_shapes_falls_back(capfd):
    model = branches_of_two_ranks()
    session = session_of(model)
    for rows in range(1, 12):
        assert_right(session, model, {"x": noise(rows, 16), "c": np.array(rows % 2 == 0)})
    assert capfd.readouterr().err.count(FALLS_BACK) == 1


def test_a_large_partition_falls_back_after_it_has_run(capfd):
    model = open_model("float[] x", "a = MatMul(x, w) y = Relu(a)", w=np.tile(noise(1, 4200), (4200, 1)))
    model.graph.input[0].type.tensor_type.ClearField("shape")
    session, reference = session_of(model), plain_session(model)
    assert_alike(session, reference, {"x": noise(1, 4200) + 1})
    assert FALLS_BACK not in capfd.readouterr().err
    assert_alike(session, reference, {"x": noise(*[1] * 20, 4200) + 1})
    assert FALLS_BACK in capfd.readouterr().err


@pytest.mark.parametrize("by_hand", [False, True])
def test_warnings_follow_the_severity_of_their_session(capfd, by_hand):
    for level in (3, 2):
        settings = settings_with(log_severity_level=level)
        session = session_of(branches_of_two_ranks(), settings=settings, by_hand=by_hand)
        session.run(None, {"x": noise(2, 16), "c": np.array(True)})
        assert (FALLS_BACK in capfd.readouterr().err) == (level == 2)


def test_no_border_rounds_to_float16():
    nodes = """a = Conv(x, w) big = Mul(a, factor)
               s = RoiAlign <output_height = 12, output_width = 12> (big, box, item)
               b = Conv(s, w) small = Div(b, factor) f = Cast <to = 1> (small) y = Conv(f, v)"""
    half = {"w": np.float16(WEIGHTS["w"]), "factor": np.float16(1000), "box": np.float16([[0, 0, 12, 12]])}
    model = open_model("float16[1, 32, 16, 16] x", nodes, v=WEIGHTS["w"], item=[0], **half)
    session = session_of(model)
    assert_alike(session, plain_session(model), {"x": np.float16(noise(1, 32, 16, 16) * 300)}, 3e-3)
    assert nodes_run(session)["ours"] == 1


def quantised(layers):
    """Each of `layers` reads {x} and the dequantised weights {w}, and its result is quantised."""
    nodes = ["q0 = QuantizeLinear(x, scale, zero)"]
    for i, layer in enumerate(layers):
        nodes.append(f"x{i} = DequantizeLinear(q{i}, scale, zero)")
        if "{w}" in layer:
            nodes.append(f"w{i} = DequantizeLinear(w, step, none)")
        nodes.append(f"t{i} = " + layer.format(x=f"x{i}", w=f"w{i}"))
        nodes.append(f"q{i + 1} = QuantizeLinear(t{i}, scale, zero)")
    nodes.append(f"y = DequantizeLinear(q{len(layers)}, scale, zero)")
    weights = {"w": np.int8(noise(32, 32, 3, 3) * 20), "step": 0.003, "none": np.int8(0)}
    return open_model("float[1, 32, 16, 16] x", " ".join(nodes), scale=0.04, zero=np.uint8(128), **weights)


def test_a_quantised_layer_keeps_its_weights_behind_an_unknown_operator():
    model = quantised(["Conv({x}, {w})", "Shrink({x})", "Conv({x}, {w})"])
    session = session_of(model)
    assert_alike(session, plain_session(model), {"x": noise(1, 32, 16, 16)}, 0.03)
    assert nodes_run(session) == {"ours": 2, "DequantizeLinear": 1, "Shrink": 1, "QuantizeLinear": 1}


def test_a_layer_with_weights_of_int4_is_taken_too():
    nodes = "a = MatMul(x, v) w = DequantizeLinear <axis = 0, block_size = 32> (q, scales) y = MatMul(a, w)"
    model = open_model("float[64, 128] x", nodes, v=noise(128, 128), scales=np.abs(noise(4, 128)))
    model.opset_import[0].version = 21
    values = np.random.default_rng(0).integers(-8, 8, 128 * 128)
    model.graph.initializer.append(onnx.helper.make_tensor("q", onnx.TensorProto.INT4, [128, 128], values))
    session = session_of(model)
    assert_alike(session, plain_session(model), {"x": noise(64, 128)}, 0.02)
    assert nodes_run(session) == {"ours": 1}


def test_a_small_layer_of_unknown_shapes_is_left():
    model = open_model("float[] x", "s = Shrink(x) y = MatMul(s, w)", w=noise(8, 8))
    model.graph.input[0].type.tensor_type.ClearField("shape")
    session = session_of(model)
    assert_right(session, model, {"x": noise(3, 8)})
    assert "ours" not in nodes_run(session)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Shrink(x) unread = Conv(y, w)",
        "y = Shrink(x) unread = Conv(x, w)",
        "a = Conv(x, w) y = Shrink(a) b = Conv(y, w) unread = Relu(b)",
        "y = Conv(x, w) a = Conv(x, w) unread = Shrink(a)",
        "y = Relu(x) unread = Conv(x, w)",
    ],
)
def test_a_branch_that_nothing_reads_does_no_harm(nodes, capfd):
    model = open_model("float[1, 32, 12, 12] x", nodes, **WEIGHTS)
    assert_right(session_of(model), model, {"x": noise(1, 32, 12, 12)})
    assert FALLS_BACK not in capfd.readouterr().err


@pytest.mark.parametrize("shift", [0, 100])
def test_an_output_may_lie_in_the_memory_of_an_input(shift):
    nodes = "m = MatMul(state, w) a = Add(m, x) y = Tanh(a) z = MatMul(state, v) "
    model = open_model(
        "float[n, 256] state, float[n, 256] x", nodes, "yz", w=noise(256, 256) / 16, v=noise(256, 8)
    )
    session, memory, x = session_of(model), noise(2000, seed=1), noise(4, 256, seed=2)
    state, following = (memory[start : start + 1024].reshape(4, 256) for start in (0, shift))
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_input("state", "cpu", 0, np.float32, state.shape, state.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, state.shape, following.ctypes.data)
    binding.bind_output("z")
    for _ in range(3):
        y, z = plain_session(model).run(None, {"state": state.copy(), "x": x})
        session.run_with_iobinding(binding)
        np.testing.assert_allclose(following, y, atol=1e-4)
        np.testing.assert_allclose(binding.copy_outputs_to_cpu()[1], z, atol=1e-3)
    assert nodes_run(session) == {"ours": 3}
