"""Operators against ONNX Runtime, through generated code, and what it accepts in a file."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from graph_tune import InferenceSession
from models import assert_right, compute, model_for, noise
from onnx import helper, numpy_helper

TESTS = Path(__file__).parents[1]

INPUTS = {
    "x": noise(2, 4, 5, 6),
    "p": np.abs(noise(2, 4, 5, 6, seed=1)) + 1,
    "odd": np.array([np.inf, -np.inf, np.nan, 0, -2.5], np.float32),
    "i": np.array([[7, -3, 12], [0, 255, -128]], np.int32),
    "u": np.array([1, 129, 255, 16], np.uint8),
    "steps": noise(5, 3, 4, seed=2),
    "lengths": np.array([5, 2, 3], np.int32),
    "theta": noise(2, 2, 3, seed=3),
    "grid": noise(2, 3, 7, 2, seed=4) * 0.8,
}
WEIGHTS = {
    "zero": 0,
    "one": 1,
    "axes": [1, 3],
    "first": [0],
    "per_channel": noise(4, 1, 1),
    "scale": noise(4, seed=5),
    **{name: noise(4, seed=len(name)) ** 2 for name in ("shift", "mean", "variance")},
    "row": noise(6, seed=6),
    "size": [2, 4, 5, 6],
    "bits": np.array([1, 2, 3, 7], np.uint8),
    "third": np.array(1 / 3),
    "peepholes": noise(2, 9, seed=7),
    "ends": [2, 5, 1],
}
for gates in (1, 3, 4):
    for name, shape in {"w": (3 * gates, 4), "r": (3 * gates, 3), "b": (6 * gates,)}.items():
        WEIGHTS[f"{name}{gates}"] = noise(2, *shape, seed=gates)
BOTH_WAYS = 'hidden_size = 3, direction = "bidirectional"'

CASES = [
    *(f"y = {name}(x)" for name in ("Asinh", "Celu", "Selu", "Sign", "Tan", "ThresholdedRelu", "Hardmax")),
    *(
        f"y = {name}(x)"
        for name in ("Flatten", "Dropout", "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
    ),
    *(f"y = {name}(p)" for name in ("Acosh", "Reciprocal", "LpNormalization", "MeanVarianceNormalization")),
    *(
        f"y = {name}(p, axes)"
        for name in ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean")
    ),
    *(f"y = {name}(u, bits)" for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")),
    *(f'y = BitShift <direction = "{way}"> (u, bits)' for way in ("LEFT", "RIGHT")),
    "y = BitwiseNot(i)",
    "t = Reciprocal(p) y = Atanh(t)",
    "y = CastLike(x, i)",
    "y = Greater(x, p)",
    "y = PRelu(x, per_channel)",
    "y = RMSNormalization(x, row)",
    "y = LpPool <kernel_shape = [2, 3], p = 3, strides = [2, 1], pads = [1, 0, 0, 1]> (x)",
    "t = Round(x) y = Hardmax <axis = 1> (t)",
    "t = Unsqueeze(x, first) y = Squeeze(t, first)",
    "s = SequenceConstruct(x, p) y = SequenceAt(s, one)",
    "e = SequenceEmpty() s = SequenceInsert(e, x) y = SequenceLength(s)",
    "y = ReverseSequence(steps, ends)",
    "n = Cast <to = 7> (lengths) y = ReverseSequence(steps, n)",
    "y = AffineGrid(theta, size)",
    "y = AffineGrid <align_corners = 1> (theta, size)",
    *(
        f'y = GridSample <mode = "cubic", padding_mode = "{mode}"> (x, grid)'
        for mode in ("zeros", "reflection")
    ),
    "y, m, v = BatchNormalization <training_mode = 1> (x, scale, shift, mean, variance)",
    # As PyTorch writes isinf, and a comparison in float64.
    "d = Cast <to = 11> (odd) y = IsInf(d)",
    "d = Cast <to = 11> (x) e = Mul(d, third) y = Less(e, third)",
    "d = Add(third, third) f = Cast <to = 1> (d) y = Mul(x, f)",
    f"y, h = RNN <{BOTH_WAYS}> (steps, w1, r1, b1, lengths)",
    f'y, h = RNN <{BOTH_WAYS}, activations = ["Relu", "Sigmoid"]> (steps, w1, r1)',
    f"all, y = GRU <{BOTH_WAYS}, linear_before_reset = 1> (steps, w3, r3, b3, lengths)",
    f'y = GRU <{BOTH_WAYS}, activations = ["Sigmoid", "Relu", "Sigmoid", "Tanh"]> (steps, w3, r3, b3)',
    f"y = LSTM <{BOTH_WAYS}> (steps, w4, r4, b4, lengths, , , peepholes)",
    f"all, h, y = LSTM <{BOTH_WAYS}> (steps, w4, r4, b4, lengths)",
    f"y = LSTM <{BOTH_WAYS}, clip = 0.7, input_forget = 1> (steps, w4, r4, b4)",
    f"y = GRU <{BOTH_WAYS}, clip = 0.7> (steps, w3, r3, b3)",
    f"n = Sub(lengths, two) all, y = LSTM <{BOTH_WAYS}> (steps, w4, r4, b4, n)",
]
WEIGHTS["two"] = np.array(2, np.int32)


def read_by(nodes, arrays):
    return {name: a for name, a in arrays.items() if re.search(rf"[(,] ?{name}[,)]", nodes)}


@pytest.mark.parametrize("nodes", CASES)
def test_an_operator_agrees_with_onnx_runtime(nodes):
    feed = read_by(nodes, INPUTS)
    model = model_for(nodes, feed, opset=23 if "RMS" in nodes else 20, **read_by(nodes, WEIGHTS))
    assert_right(InferenceSession(model), model, feed)


@pytest.mark.parametrize(("kind", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrent_layer_may_have_its_batch_first(kind, gates):
    def run(layout, steps):
        nodes = f"y = {kind} <{BOTH_WAYS}, layout = {layout}> (steps, w{gates}, r{gates}, b{gates})"
        return compute(nodes, {"steps": steps}, **read_by(nodes, WEIGHTS))

    batch_first = run(1, INPUTS["steps"].transpose(1, 0, 2).copy())
    np.testing.assert_allclose(batch_first, run(0, INPUTS["steps"]).transpose(2, 0, 1, 3), atol=1e-6)


def test_every_operator_of_the_manual_is_named_by_a_test():
    names = re.findall(r"^\| (\w+) \|", (TESTS.parent / "docs/operators.md").read_text(), re.MULTILINE)[1:]
    text = "".join(path.read_text() for pattern in ("*.py", "*.cpp") for path in TESTS.rglob(pattern))
    assert len(names) > 100
    assert set(names) - set(re.findall(r"\w+", text)) == set()


FEED = {"x": noise(3)}


def sum_model():
    return model_for("y = Add(x, w)", FEED, w=[1.0, 2.0, 3.0])


def test_an_initializer_may_be_repeated():
    model = sum_model()
    model.graph.initializer.append(numpy_helper.from_array(np.ones(3, np.float32), "w"))
    assert_right(InferenceSession(model), model, FEED)


def test_an_initializer_that_is_listed_as_an_input_may_be_fed():
    model = sum_model()
    model.graph.input.append(helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [3]))
    session = InferenceSession(model)
    for feed in (FEED, {**FEED, "w": noise(3, seed=1)}, FEED):
        assert_right(session, model, feed)
    assert [port.name for port in session.get_inputs()] == ["x"]


@pytest.mark.parametrize("position", [0, 1])
def test_the_highest_of_repeated_opsets_counts(position):
    feed = {"x": noise(2, 3, 4)}
    model = model_for("y = Softmax <axis = 1> (x)", feed, opset=13)
    model.opset_import.insert(position, helper.make_opsetid("", 11))
    np.testing.assert_allclose(InferenceSession(model).run(None, feed)[0].sum(1), 1, rtol=1e-6)


def test_external_data_may_give_its_length_as_zero(tmp_path):
    model = sum_model()
    weights = model.graph.initializer[0]
    (tmp_path / "w.bin").write_bytes(weights.raw_data)
    onnx.external_data_helper.set_external_data(weights, "w.bin", offset=0, length=0)
    weights.ClearField("raw_data")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert_right(InferenceSession(tmp_path / "m.onnx"), sum_model(), FEED)


@pytest.mark.parametrize(("operator", "function"), [("Sin", np.sin), ("Cos", np.cos)])
def test_a_sine_is_right_to_its_last_place_for_any_argument(operator, function):
    sizes = np.exp2(np.random.default_rng(0).uniform(-60, 127, 5000))
    x = np.float32([0, np.inf, np.nan, *sizes, *-sizes, *np.arange(-500, 500) * np.pi / 2])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(
            compute(f"y = {operator}(x)", {"x": x}), function(np.float64(x)), rtol=1.3e-7
        )
