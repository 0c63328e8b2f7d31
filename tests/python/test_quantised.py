"""Quantised, float16 and fused models, against ONNX Runtime and against values worked out here."""

import numpy as np
import onnx
import onnxruntime
import pytest
from emulator import run_on_arm
from graph_tune import InferenceSession, InputError, tune
from models import command, compute, model_for, noise, open_model
from onnx import helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType


def as_written(model, feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def rms(array):
    return np.sqrt(np.mean(np.square(array, dtype=np.float64)))


def picture(seed=0):
    return {"x": noise(1, 3, 24, 24, seed=seed)}


def small_network():
    nodes = """a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)  b = Relu(a)
        c = Conv(b, w2)  s = Sigmoid(c)  d = Mul(c, s)
        e = Conv <pads = [1, 1, 1, 1], group = 32> (d, w3)  f = Conv(e, w4)  g = Add(f, b)
        h = Conv <pads = [1, 1, 1, 1]> (g, w5)  i = Concat <axis = 1> (h, b)
        j = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (i)
        k = AveragePool <kernel_shape = [3, 3], strides = [3, 3]> (j)  l = Flatten(k)
        y = Gemm <transB = 1> (l, w6, b6)"""
    shapes = [(16, 3, 3, 3), (32, 16, 1, 1), (32, 1, 3, 3), (16, 32, 1, 1), (16, 16, 3, 3), (100, 512)]
    weights = {
        f"w{i + 1}": noise(*s, seed=i) / np.float32(np.prod(s[1:]) ** 0.5) for i, s in enumerate(shapes)
    }
    model = model_for(nodes, picture(), opset=21, b1=noise(16), b6=noise(100), **weights)
    return onnx.shape_inference.infer_shapes(model)


class Pictures(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = map(picture, range(1, 5))

    def get_next(self):
        return next(self.feeds, None)


def quantised(folder, **options):
    source, path = folder / "float.onnx", folder / "quantised.onnx"
    onnx.save(small_network(), source)
    if options.pop("dynamic", False):
        quantization.quantize_dynamic(source, path, **options)
    else:
        quantization.quantize_static(source, path, Pictures(), **options)
    return path


def assert_near(got, path):
    """Roundings that tip over must stay well below what quantising changed."""
    wanted = as_written(onnx.load(path), picture())[0]
    assert rms(got - wanted) < 0.5 * rms(wanted - as_written(small_network(), picture())[0])


UNSIGNED = {"activation_type": QuantType.QUInt8, "per_channel": True}
FORMS = {
    "unsigned": UNSIGNED,
    "signed": {},
    "seven bits": {**UNSIGNED, "reduce_range": True},
    "zero points on weights": {**UNSIGNED, "weight_type": QuantType.QUInt8},
    "sixteen bits": {"activation_type": QuantType.QInt16},
    "partly": {"op_types_to_quantize": ["Conv"]},
    "operators": {**UNSIGNED, "reduce_range": True, "quant_format": QuantFormat.QOperator},
    "dynamic": {"dynamic": True, "weight_type": QuantType.QUInt8},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_the_quantiser(form, tmp_path):
    path = quantised(tmp_path, **FORMS[form])
    assert_near(InferenceSession(path).run(None, picture())[0], path)


def test_a_quantised_model_is_tuned_explained_and_compiled(tmp_path):
    path = quantised(tmp_path, **FORMS["seven bits"])
    done = command(tmp_path, path, "--records", "r.log", "-o", "c.json", "--trials", 40, "--report", "r.html")
    assert "failed" not in done.stderr
    assert "u8*i8" in command(tmp_path, "explain", path, "--config", "c.json").stdout
    command(tmp_path, "compile", path, "--config", "c.json", "-o", "libnet.so")
    np.savez(tmp_path / "in.npz", **picture())
    command(tmp_path, "run", "libnet.so", "--inputs", "in.npz", "--outputs", "out.npz")
    assert_near(np.load(tmp_path / "out.npz")["y"], path)


@pytest.mark.parametrize("cpu", ["neoverse-n1", "cortex-a72"])
def test_arm_with_and_without_its_dot_product(cpu, tmp_path):
    path = quantised(tmp_path, **UNSIGNED)
    done = run_on_arm(tmp_path, path, cpu, cpu, picture()["x"].tobytes())
    assert_near(np.frombuffer(done.stdout, np.float32, 100), path)


def test_sdot_is_exact_and_a_cpu_without_it_is_told(tmp_path):
    feed = {"x": np.full((1, 64, 4, 4), 255, np.uint8)}
    weights = np.stack([np.full((64, 3, 3), 127, np.int8), np.full((64, 3, 3), -127, np.int8)])
    onnx.save(model_for("y = ConvInteger <pads = [1, 1, 1, 1]> (x, w)", feed, w=weights), tmp_path / "m.onnx")
    done = run_on_arm(tmp_path, "m.onnx", "neoverse-n1", "neoverse-n1", feed["x"].tobytes())
    sums = 255 * 127 * 64 * np.outer([2, 3, 3, 2], [2, 3, 3, 2])
    np.testing.assert_array_equal(np.frombuffer(done.stdout, np.int32, 32).reshape(2, 4, 4), [sums, -sums])
    assert run_on_arm(tmp_path, "m.onnx", "neoverse-n1", "cortex-a72", b"x").returncode == 3


def test_halves_round_to_even_and_the_rest_saturates():
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1e3, -1e3, 1e30, -1e30, np.inf, -np.inf]) * 3
    got = compute("y = QuantizeLinear(x, s, z)", {"x": x}, s=3.0, z=np.int8(-5))
    np.testing.assert_array_equal(got, [-5, -3, -3, -5, -7, 127, -128, 127, -128, 127, -128])


def test_padding_holds_the_zero_point():
    feed = {"x": np.full((1, 8, 5, 5), 77, np.uint8)}
    nodes = "y = ConvInteger <pads = [1, 1, 1, 1]> (x, w, z)"
    assert not compute(nodes, feed, w=np.full((8, 8, 3, 3), 9, np.int8), z=np.uint8(77)).any()


def test_a_scale_for_each_block():
    weights = {"w": (noise(64, 8) * 30).astype(np.int8), "s": 0.1 + noise(4, 8, seed=1) ** 2}
    feed = {"x": noise(3, 64, seed=2)}
    got = compute(
        "v = DequantizeLinear <axis = 0, block_size = 16> (w, s)  y = MatMul(x, v)", feed, 21, **weights
    )
    np.testing.assert_allclose(
        got, feed["x"] @ (weights["w"] * weights["s"].repeat(16, 0)), rtol=1e-4, atol=1e-3
    )


@pytest.mark.parametrize("scale", [np.inf, np.nan, np.float32([1, 2])])
def test_a_bad_scale_is_a_bad_file(scale):
    with pytest.raises(InputError, match="scale"):
        compute("y = DequantizeLinear(x, s)", {"x": np.zeros((2, 3), np.uint8)}, s=scale)


POOL = "MaxPool <kernel_shape = [2, 2]>"


@pytest.mark.parametrize("scale", [0.0, -0.0, -0.03125])
@pytest.mark.parametrize("zero", [np.uint8(100), np.int8(-3), np.int16(7)])
@pytest.mark.parametrize(
    "nodes",
    [
        "q = QuantizeLinear(x, t, z)  d = DequantizeLinear(q, s, z)  y = QuantizeLinear(d, s, z)",
        f"q = QuantizeLinear(x, t, z)  d = DequantizeLinear(q, s, z)  y = {POOL} (d)",
        f"p = {POOL} (x)  y = QuantizeLinear(p, s, z)",
        "r = Relu(x)  q = QuantizeLinear(r, s, z)  y = DequantizeLinear(q, t, z)",
        "q = QuantizeLinear(x, t, z)  d = DequantizeLinear(q, s, z)"
        " v = DequantizeLinear <axis = 0> (w, each)"
        " c = Conv <pads = [1, 1, 1, 1]> (d, v)  r = Relu(c)  y = QuantizeLinear(r, s, z)",
        "q = QuantizeLinear(x, each)  y = DequantizeLinear(q, each)",
        "v = DequantizeLinear <block_size = 4> (w, blocks)  y = Conv(x, v)",
    ],
)
def test_scales_may_be_zero_or_negative(nodes, zero, scale):
    """All numbers are binary fractions, so no rounding can tip over."""
    feed = {"x": np.round(noise(1, 8, 6, 6) * 8) / 8}
    each = np.float32([scale, 2**-6, 0, -(2**-7)] * 2)
    weights = {"w": np.int8(noise(8, 8, 3, 3, seed=1) * 20), "blocks": np.resize(each, (8, 2, 3, 3))}
    model = model_for(nodes, feed, opset=21, s=scale, t=0.0625, z=zero, each=each, **weights)
    np.testing.assert_array_equal(InferenceSession(model).run(None, feed)[0], as_written(model, feed)[0])


@pytest.mark.parametrize(
    "nodes",
    [
        "y = QLinearConv <pads = [1, 1, 1, 1]> (x, s, z, w, each, zeros, t, z)",
        "y = QLinearMatMul(x, s, z, m, each, zeros, t, z)",
        "f = DequantizeLinear(x, s, z)  y = com.microsoft.DynamicQuantizeMatMul(f, m, each)",
        "y = com.microsoft.QLinearAdd(x, s, z, x, t, z, s, z)",
        "y = com.microsoft.QLinearLeakyRelu <alpha = 0.25> (x, s, z, t, z)",
    ],
)
def test_the_quantised_operators_take_such_scales_too(nodes):
    feed = {"x": np.uint8(np.abs(noise(1, 8, 5, 8)) * 30)}
    weights = {"w": np.int8(noise(8, 8, 3, 3, seed=1) * 9), "m": np.int8(noise(8, 8, seed=2) * 9)}
    scales = {"s": -0.05, "t": -0.11, "each": np.float32([0, 0.01, -0.02, -0.0] * 2)}
    model = model_for(nodes, feed, opset=21, z=np.uint8(40), zeros=np.zeros(8, np.int8), **weights, **scales)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    got, wanted = InferenceSession(model).run(None, feed)[0], as_written(model, feed)[0]
    np.testing.assert_allclose(np.float32(got), wanted, atol=1 if wanted.dtype == np.uint8 else 1e-4)


@pytest.mark.parametrize(
    ("nodes", "scale", "opset"),
    [
        ("y = QuantizeLinear <precision = 10> (x, s, z)", np.float32(0.10002), 23),
        ("y = QuantizeLinear <precision = 10> (x, s, z)", np.float32([1, 0.3]), 23),
        ("y = QuantizeLinear <block_size = 1> (x, s, z)", np.full((64, 2), 0.3, np.float16), 23),
        ("y = QuantizeLinear(x, s, z)", np.float16(1), 25),
        ("y = QuantizeLinear <precision = 1> (x, s, z)", np.float16(0.1), 23),
        ("y = QuantizeLinear(h, s, z)", np.float16(0.1), 23),
        ("y = QuantizeLinear(h, s, z)", np.float16(0.1), 21),
        ("d = DequantizeLinear(q, s, z)  t = Transpose(d)  y = Cast <to = 1> (t)", np.float16(0.3), 23),
        ("d = DequantizeLinear <output_dtype = 10> (q, s, z)  y = Cast <to = 1> (d)", np.float32(0.3), 23),
        ("y = DequantizeLinear <output_dtype = 1> (q, s, z)", np.float16(0.3), 23),
    ],
)
def test_a_scale_is_applied_in_the_precision_that_the_model_asks_for(nodes, scale, opset):
    x = noise(64, 2) * 3000
    feed = {"x": x, "h": np.float16(x), "q": np.int16(x)}
    model = model_for(nodes, feed, opset=opset, s=scale, z=np.full(scale.shape, 3, np.int16))
    got = InferenceSession(model).run(None, feed)[0]
    np.testing.assert_array_equal(got, as_written(model, feed)[0], strict=True)


def test_a_division_in_float64_keeps_what_float32_rounds_to_a_half():
    feed = {"x": np.float32([0.75])}
    assert compute("y = QuantizeLinear <precision = 11> (x, s)", feed, 23, s=0.1) == 7
    assert compute("y = QuantizeLinear(x, s)", feed, 23, s=0.1) == 8


def test_float16_scales_leave_the_products_in_integers(tmp_path):
    nodes = """q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  v = DequantizeLinear(w, s)
        m = MatMul(d, v)  r = QuantizeLinear(m, t, z)  y = DequantizeLinear(r, t, z)"""
    feed = {"x": np.float16(noise(16, 64))}
    scales = {"s": np.float16(0.03), "t": np.float16(0.2), "z": np.uint8(128)}
    model = model_for(nodes, feed, opset=23, w=np.int8(noise(64, 32, seed=1) * 20), **scales)
    onnx.save(model, tmp_path / "m.onnx")
    command(tmp_path, "m.onnx", "--trials", 2, "--threads", 1)
    assert "u8*i8" in command(tmp_path, "explain", "m.onnx", "--config", "m.best.json").stdout
    got = InferenceSession(model).run(None, feed)[0]
    np.testing.assert_allclose(got, as_written(model, feed)[0], atol=0.25)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.uint16, np.float16])
def test_narrow_types_pass_through_casts_and_files(dtype, tmp_path):
    feed = {"x": np.arange(0, 120, 7).astype(dtype)}
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = f"a = Cast <to = 1> (x)  b = Add(a, one)  y = Cast <to = {code}> (b)"
    onnx.save(model_for(nodes, feed, one=1.0), tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", **feed)
    command(tmp_path, "run", "m.onnx", "--inputs", "in.npz", "--outputs", "out.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], feed["x"] + dtype(1), strict=True)


def test_a_float16_model_takes_and_gives_float16():
    feed = {"x": noise(5, 64).astype(np.float16)}
    weights = (noise(64, 48, seed=1) / 8).astype(np.float16)
    model = model_for("a = MatMul(x, w)  y = Tanh(a)", feed, w=weights)
    config = tune(model.SerializeToString(), trials=8).config
    got = InferenceSession(model, config).run(None, feed)[0]
    assert got.dtype == np.float16
    np.testing.assert_allclose(got, np.tanh(np.float32(feed["x"]) @ np.float32(weights)), atol=1e-3)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = com.microsoft.Attention <num_heads = 4> (x, w3, b3, mask)",
        "y = com.microsoft.Attention <num_heads = 2, unidirectional = 1> (x, w3, b3, lengths)",
        "t = Neg(x)  u = Mul(t, t)  y = com.microsoft.SkipLayerNormalization(x, u, b, b, b)",
        "y, m = com.microsoft.EmbedLayerNormalization(ids, mask, table, table, table, b, b, mask)",
        "y = com.microsoft.BiasGelu(x, b)",
        "y = com.microsoft.FastGelu(x, b)",
        "y = com.microsoft.FusedMatMul <alpha = 0.5, transB = 1> (x, table)",
    ],
)
def test_fused_transformer_operators(nodes):
    mask = np.int32([[1] * 6, [1] * 4 + [0] * 2])
    feed = {"x": noise(2, 6, 16), "mask": mask, "lengths": mask.sum(1, dtype=np.int32), "ids": mask * 3 + 1}
    weights = {
        "w3": noise(16, 48, seed=1) / 4,
        "b3": noise(48),
        "b": noise(16),
        "table": noise(9, 16, seed=2),
    }
    model = model_for(nodes, feed, **weights)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    np.testing.assert_allclose(
        InferenceSession(model).run(None, feed)[0], as_written(model, feed)[0], atol=1e-4
    )


@pytest.mark.parametrize(
    "nodes",
    [
        "y = com.microsoft.QLinearAveragePool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1,"
        " count_include_pad = 1> (x, s, z, s, z)",
        "y = com.microsoft.QLinearSoftmax <opset = 11> (x, s, z, small, z)",
        "y = QLinearMatMul(x, s, z, w, scales, zeros, s, z)",
        "k = Transpose <perm = [3, 1, 0, 2]> (x)  y = QLinearConv(x, s, z, k, small, z, s, z)",
        "f = Cast <to = 1> (x)  g = Sin(f)  q, t, o = DynamicQuantizeLinear(g)  y = MatMulInteger(q, w, o)",
    ],
)
def test_the_corners_of_the_quantised_operators(nodes):
    feed = {"x": np.uint8(np.abs(noise(1, 2, 4, 4)) * 40)}
    by_column = {"scales": 0.01 + noise(2, 1, 3) ** 2 / 100, "zeros": np.zeros((2, 1, 3), np.uint8)}
    weights = np.uint8(np.abs(noise(2, 4, 3, seed=1)) * 30)
    model = model_for(nodes, feed, opset=21, s=0.05, small=1 / 256, z=np.uint8(0), w=weights, **by_column)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    got = InferenceSession(model).run(None, feed)[0]
    np.testing.assert_allclose(np.int32(got), as_written(model, feed)[0], atol=1)


@pytest.mark.parametrize("shape", [(), (70,), (3, 50, 37), (2, 16, 9, 9)])
def test_dynamic_quantising_gives_the_very_numbers_of_its_definition(shape):
    axes = ", ".join(f"d{i}" for i in range(len(shape)))
    model = open_model(f"float{axes and f'[{axes}]'} x", "y, s, z = DynamicQuantizeLinear(x)", "ysz")
    session = InferenceSession(model)
    data = np.float32(noise(*shape, 1)[..., 0])
    for x in (data, np.abs(data) + 1, -np.abs(data) - 1, data * 0, data * np.float32(1e30)):
        low, high = np.minimum(x.min(), 0), np.maximum(x.max(), 0)
        scale = np.float32(high - low) / np.float32(255) or np.float32(1)
        zero = np.rint(np.float32(-low) / scale)
        got = session.run(None, {"x": np.asarray(x, np.float32)})
        np.testing.assert_array_equal(got[0], np.clip(np.rint(x / scale) + zero, 0, 255))
        assert (got[1], got[2]) == (scale, zero)


def test_a_dynamically_quantised_matmul_applies_its_scales_in_its_epilogue():
    nodes = """q, s, z = DynamicQuantizeLinear(x)  i = MatMulInteger(q, w, z)  f = Cast <to = 1> (i)
        both = Mul(s, scales)  y = Mul(f, both)"""
    feed = {"x": noise(2, 30, 64)}
    model = model_for(nodes, feed, w=np.int8(noise(64, 40) * 20), scales=noise(40))
    np.testing.assert_array_equal(InferenceSession(model).run(None, feed)[0], as_written(model, feed)[0])
    assert tune(model, budget=0).config.count('"computation"') <= 7


def test_a_float16_exponent_leaves_the_power_in_float32():
    assert compute("y = Pow(x, e)", {"x": np.float32([3]), "e": np.float16([2])}).dtype == np.float32
