"""What opsets 25 to 28 changed, against ONNX's reference implementation."""

import numpy as np
import pytest
from graph_tune import InferenceSession, UnsupportedError
from models import compute, model_for, noise
from onnx.reference import ReferenceEvaluator


def both(nodes, **feed):
    model = model_for(nodes, feed, opset=28)
    with np.errstate(all="ignore"):
        return InferenceSession(model).run(None, feed)[0], ReferenceEvaluator(model).run(None, feed)[0]


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.int64])
def test_shifts_of_any_sign_and_count(dtype, direction):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.max, -5, -1, 0, 5]).astype(dtype)
    counts = np.array([0, 1, 3, limits.bits - 1, limits.bits, 64, 127, -1, limits.min]).astype(dtype)
    got, wanted = both(f'y = BitShift <direction = "{direction}"> (x, n)', x=x[:, None], n=counts)
    np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_floored_remainder_of_floats_has_the_sign_of_the_divisor(dtype):
    numbers = np.array([0.0, -0.0, 4, -4, 2.5, -2.5, np.inf, -np.inf, np.nan], dtype)
    got, wanted = both("y = Mod(a, b)", a=numbers[:, None], b=numbers)
    np.testing.assert_array_equal(got, wanted, strict=True)
    np.testing.assert_array_equal(np.signbit(got[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize(
    "nodes",
    [
        "y = SwiGLU <alpha = 0.7> (k, v)",
        "d = Cast <to = 11> (q)  y = Celu <alpha = 2.0> (d)",
        'y = SpaceToDepth <blocksize = 2, mode = "CRD"> (q)',
        "y = Attention <left_window_size = 1, right_window_size = 2> (q, k, v)",
        "y = Attention <left_window_size = 0> (q, k, v)",
        "y = Attention <left_window_size = 2, is_causal = 1> (q, k, v, , k, v)",
        "y = Attention <left_window_size = 1, right_window_size = 0> (q, k, v, , , , lengths)",
    ],
)
def test_new_operators_and_attributes(nodes):
    keys = {"k": noise(2, 2, 4, 8, seed=1), "v": noise(2, 2, 4, 8, seed=2), "lengths": np.array([4, 2])}
    np.testing.assert_allclose(*both(nodes, q=noise(2, 2, 6, 8), **keys), atol=1e-5, strict=True)


def test_a_later_opset_is_refused():
    with pytest.raises(UnsupportedError, match="opset 29"):
        compute("y = Relu(x)", {"x": noise(2)}, 29)
