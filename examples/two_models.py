"""An application that knows nothing of graph_tune: one model encodes sequences, and another scores them.

It writes its two models, which have made-up weights, into the current folder.
"""

import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

WIDTH = 256


def session(name: str, outputs: int) -> onnxruntime.InferenceSession:
    """Two layers, for any batch size and length."""
    if not Path(name).exists():
        model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
            layers (float[batch, length, {WIDTH}] x) => (float[batch, length, {outputs}] y) {{
                a = MatMul(x, up)  b = Relu(a)  y = MatMul(b, down) }}""")
        random = np.random.default_rng(outputs)
        for weight, shape in {"up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, outputs)}.items():
            values = random.normal(scale=shape[0] ** -0.5, size=shape).astype(np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, weight))
        onnx.save(model, name)
    return onnxruntime.InferenceSession(name)


def main() -> None:
    encoder, scorer = session("encoder.onnx", WIDTH), session("scorer.onnx", 32)
    random = np.random.default_rng()
    seconds = []
    for length in random.integers(8, 200, 40):
        x = random.standard_normal((1 + length % 4, length, WIDTH), dtype=np.float32)
        start = time.perf_counter()
        (hidden,) = encoder.run(None, {"x": x})
        scorer.run(None, {"x": hidden})
        seconds.append(time.perf_counter() - start)
    print(f"a request takes {1000 * np.median(seconds):.2f} ms")


if __name__ == "__main__":
    main()
