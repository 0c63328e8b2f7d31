"""An operand gives the same result whether it is a constant or an input."""

import itertools

import numpy as np
import pytest
from graph_tune import InferenceSession, InputError
from models import compute, model_for, noise, open_model, reference_session

NUMBERS = [np.float16, np.float32, np.float64, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int64]


def each_way(nodes, opset=20, **operands):
    """The output y, with each choice of the operands as constants."""
    for count in range(len(operands) + 1):
        for names in itertools.combinations(operands, count):
            feed = {name: value for name, value in operands.items() if name not in names}
            yield compute(nodes, feed, opset, **{name: operands[name] for name in names})


@pytest.mark.parametrize(
    ("nodes", "data", "weight"),
    [
        ("y = MatMul(x, w)", (3, 1), (1, 1)),
        ("y = MatMul(x, w)", (2, 3, 1), (1, 1, 1)),
        ("y = MatMul(x, w)", (3, 1), (1,)),
        ("y = Gemm <transB = 1> (x, w)", (3, 1), (1, 1)),
        ("y = Conv(x, w)", (1, 1, 3, 4), (1, 1, 1, 1)),
        ("y = ConvTranspose(x, w)", (1, 1, 5), (1, 1, 1)),
    ],
)
def test_a_float16_weight_of_one_element(nodes, data, weight):
    x = noise(*data).astype(np.float16)
    for got in each_way(nodes, x=x, w=np.full(weight, -0.5, np.float16)):
        np.testing.assert_array_equal(got.ravel(), x.ravel() * np.float16(-0.5), strict=True)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_a_constant_of_one_element_keeps_its_value(dtype):
    limits = np.finfo(dtype) if np.issubdtype(dtype, np.floating) else np.iinfo(dtype)
    feed = {"c": np.array([True, False, True])}
    got = compute("y = Where(c, a, b)", feed, a=np.array([limits.max], dtype), b=np.array(limits.min, dtype))
    np.testing.assert_array_equal(got, np.array([limits.max, limits.min, limits.max], dtype), strict=True)


@pytest.mark.parametrize("depth", [0, 1])
def test_an_integer_weight_of_one_element_or_none(depth):
    x, w = np.full((3, depth), 200, np.uint8), np.full((depth, 1), -100, np.int8)
    for got in each_way("y = MatMulInteger(x, w)", x=x, w=w):
        np.testing.assert_array_equal(got, np.int32(x) @ np.int32(w), strict=True)


@pytest.mark.parametrize(
    ("dtype", "bounds", "length"),
    [
        (np.float32, (0, 1, 0.01), 101),
        (np.float32, (0.1, 1.1, 0.125), 9),
        (np.float32, (1, 0, -0.1), 10),
        (np.float32, (1, 0, 0.1), 0),
        (np.float64, (0, 1, 0.01), 100),
        (np.float16, (1, 0, -0.1), 11),
        (np.int16, (-30000, 30000, 20000), 3),
        (np.int32, (2**31 - 1, -(2**31), -(2**30)), 4),
        (np.int64, (2**60, 2**60 + 7, 2), 4),
        (np.int64, (-(2**62) - 2**61, 2**62, 2**62), 3),
    ],
)
def test_a_range_is_the_same_whenever_it_is_computed(dtype, bounds, length):
    start, limit, delta = (np.array(bound, dtype) for bound in bounds)
    wanted = np.array([start.item() + i * delta.item() for i in range(length)], dtype)
    for got in each_way("y = Range(a, b, c)", 27, a=start, b=limit, c=delta):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("bounds", [(0, 0, 0), (5, 1, 0), (0.0, 1.0, 0.0), (0.0, np.nan, 1.0)])
def test_a_range_without_a_length_is_an_error(bounds):
    operands = dict(zip("abc", map(np.array, bounds), strict=True))
    for feed, constants in [(operands, {}), ({}, operands)]:
        with pytest.raises(InputError, match='"delta" is zero'):
            compute("y = Range(a, b, c)", feed, **constants)


def test_a_range_over_an_open_dimension_compiles_once():
    nodes = "s = Shape(x)  t = Cast <to = 6> (s)  n = Squeeze(t)  y = Range(a, n, c)"
    model = open_model("float[n] x", nodes, a=np.int32(1), c=np.int32(3))
    session = InferenceSession(model)
    for length in (8, 0, 2, 30):
        feed = {"x": noise(length)}
        np.testing.assert_array_equal(session.run(None, feed), reference_session(model).run(None, feed))
    assert len(session.cached_shapes) == 1


def test_the_type_of_an_identity_matrix_is_the_one_asked_for():
    model = model_for("y = EyeLike <dtype = 1> (x)", feed := {"x": np.zeros((2, 2), np.float16)})
    np.testing.assert_array_equal(
        InferenceSession(model).run(None, feed)[0], np.eye(2, dtype="f"), strict=True
    )
