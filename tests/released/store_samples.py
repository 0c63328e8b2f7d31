#!/usr/bin/env python3
"""Store what a release writes, for later ones to open: store_samples.py GRAPH_TUNE FOLDER

Run it once for each release, with that release's program. tests/python/test_released.py reads the folders.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

# Each is the graph in ONNX's text syntax, and the shapes of its random weights.
MODELS = {
    "transformer": (
        """(float[1,96,32] x) => (float[1,96,32] y) {
        heads = Constant <value = int64[4] {1, 96, 2, 16}> ()
        whole = Constant <value = int64[3] {1, 96, 32}> ()
        quarter = Constant <value = float {0.25}> ()
        half = Constant <value = float {0.5}> ()
        one = Constant <value = float {1}> ()
        root = Constant <value = float {1.4142135}> ()
        normal = LayerNormalization(x, gain, shift)
        q = MatMul(normal, wq)  q4 = Reshape(q, heads)  qt = Transpose <perm = [0, 2, 1, 3]> (q4)
        k = MatMul(normal, wk)  k4 = Reshape(k, heads)  kt = Transpose <perm = [0, 2, 3, 1]> (k4)
        v = MatMul(normal, wv)  v4 = Reshape(v, heads)  vt = Transpose <perm = [0, 2, 1, 3]> (v4)
        scaled = Mul(qt, quarter)  scores = MatMul(scaled, kt)  shares = Softmax(scores)
        mixed = MatMul(shares, vt)  back = Transpose <perm = [0, 2, 1, 3]> (mixed)
        flat = Reshape(back, whole)
        projected = MatMul(flat, wo)  middle = Add(x, projected)
        again = LayerNormalization(middle, gain, shift)
        up = MatMul(again, w1)  biased = Add(up, b1)
        narrow = Div(biased, root)  curve = Erf(narrow)  raised = Add(curve, one)
        gated = Mul(biased, raised)  gelu = Mul(gated, half)
        down = MatMul(gelu, w2)  y = Add(middle, down) }""",
        {"gain": [32], "shift": [32], "w1": [32, 96], "b1": [96], "w2": [96, 32]}
        | {name: [32, 32] for name in ("wq", "wk", "wv", "wo")},
    ),
    "shuffle": (
        """(float[1,16,12,12] x) => (float[1,8,12,12] y) {
        groups = Constant <value = int64[5] {1, 2, 8, 12, 12}> ()
        whole = Constant <value = int64[4] {1, 16, 12, 12}> ()
        kept, changed = Split <axis = 1> (x)
        sum = Conv(changed, w1)  branch = Relu(sum)  joined = Concat <axis = 1> (kept, branch)
        grouped = Reshape(joined, groups)  swapped = Transpose <perm = [0, 2, 1, 3, 4]> (grouped)
        shuffled = Reshape(swapped, whole)
        y = Conv <pads = [1, 1, 1, 1]> (shuffled, w2) }""",
        {"w1": [8, 8, 1, 1], "w2": [8, 16, 3, 3]},
    ),
    "chain": (
        """(float[1,8,96,96] x) => (float[1,8,48,48] y) {
        a = Conv(x, w1, b1)  wide = Relu(a)
        b = Conv <group = 48, pads = [1, 1, 1, 1]> (wide, w2)  spread = Relu(b)
        c = Conv(spread, w3)  sum = Add(c, x)
        y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (sum) }""",
        {"w1": [48, 8, 1, 1], "b1": [48], "w2": [48, 1, 3, 3], "w3": [8, 48, 1, 1]},
    ),
    "softplus": (
        """(float[1,16,24,24] x) => (float[1,16,24,24] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)  first = Relu(a)
        b = Conv(first, w2, b1)  soft = Softplus(b)
        c = Conv <pads = [1, 1, 1, 1]> (soft, w1, b1)  third = Relu(c)
        d = Conv(third, w2)  y = Relu(d) }""",
        {"w1": [16, 16, 3, 3], "b1": [16], "w2": [16, 16, 1, 1]},
    ),
    "division": (
        """(float[1,8,16,16] x) => (float[1,8,16,16] y, float[1,1,10,10] whole) {
        three = Constant <value = float {3}> ()
        area = Constant <value = float {392}> ()
        window = Constant <value = int64[4] {1, 8, 7, 7}> ()
        ones = ConstantOfShape <value = float[1] {1}> (window)
        a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)  y = Div(a, three)
        count = Conv(x, ones)  share = Div(count, area)  whole = Floor(share) }""",
        {"w1": [8, 8, 3, 3], "b1": [8]},
    ),
    # Every primitive that runs, and every function of an expression.
    "primitives": (
        """(float[1,4,6,6] x, int64[3] i, int32[3] j, uint8[3] u, bool[3] p) =>
           (float[1,4,6,6] a, float[1,4,3,3] b, float[1,4,12,12] c, float[1,4,13,13] d, float[1,3,6,6] e,
            int64[1,4,6,2] f, float[1,4,6,6] g, int32[3] h, bool[3] l, float[1,1,1,1] m, float[3] n) {
        twice = Constant <value = float[4] {1, 1, 2, 2}> ()
        two = Constant <value = int64[1] {2}> ()
        axis = Constant <value = int64 {1}> ()
        a1 = Neg(x)  a2 = Abs(a1)  a3 = Sqrt(a2)  a4 = Exp(a3)  a5 = Log(a4)  a6 = Sin(a5)  a7 = Cos(a6)
        a8 = Tanh(a7)  a9 = Erf(a8)  a10 = Sigmoid(a9)  a11 = Pow(a10, x)  a12 = Sub(a11, x)
        a13 = Div(a12, a4)  a14 = Min(a13, x)  a = Trilu(a14)
        b = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (x)
        c = Resize <mode = "linear"> (x, , twice)
        d = ConvTranspose <strides = [2, 2]> (x, w)
        e = Gather <axis = 1> (x, i)
        top, f = TopK(x, two)
        g = CumSum(x, axis)
        h1 = Mod <fmod = 1> (j, j)  h2 = Cast <to = 6> (u)
        h = ScatterElements <reduction = "add"> (h1, i, h2)
        l1 = Less(i, two)  l2 = LessOrEqual(i, two)  l3 = And(l1, p)  l4 = Or(l3, l2)  l5 = Xor(l4, p)
        l = Not(l5)
        m1 = ReduceProd <axes = [3]> (x)  m2 = ReduceMin <axes = [2]> (m1)  m = ReduceMax <axes = [1]> (m2)
        n1 = Cast <to = 1> (j)  n2 = Floor(n1)  n3 = Ceil(n2)  n = Round(n3) }""",
        {"w": [4, 4, 3, 3]},
    ),
    # So large a product that release 0.2 chooses Strassen's algorithm.
    "product": (
        """(float[1,256,1024] x) => (float[1,256,1024] y) {
        times = Constant <value = int64[2] {32, 32}> ()
        w = Tile(corner, times)  sum = MatMul(x, w)  y = Relu(sum) }""",
        {"corner": [32, 32]},
    ),
    "range": (
        """(float[batch,16,height,20] x) => (float[batch,16,height,20] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)  first = Relu(a)
        b = Conv(first, w2)  y = Add(b, x) }""",
        {"w1": [24, 16, 3, 3], "b1": [24], "w2": [16, 24, 1, 1]},
    ),
    "precision": (
        """(float[1,4,24,24] x) => (float[1,4,24,24] y) {
        a = Conv(x, w1)  first = Relu(a)
        b = Conv <pads = [1, 1, 1, 1]> (first, w2)  second = Relu(b)
        c = Conv(second, w3)  third = Relu(c)
        y = Conv(third, w4) }""",
        {"w1": [32, 4, 1, 1], "w2": [64, 32, 3, 3], "w3": [64, 64, 1, 1], "w4": [4, 64, 1, 1]},
    ),
    # So large a mask that import no longer evaluates it, as release 0.2 did.
    "masked": (
        """(float[1,1024,64] x) => (float[1,1024,64] y) {
        square = Constant <value = int64[2] {1024, 1024}> ()
        yes = Constant <value = bool {1}> ()
        low = Constant <value = float {-10000}> ()
        all = Expand(yes, square)  seen = Trilu <upper = 0> (all)
        q = MatMul(x, w1)  k = Transpose <perm = [0, 2, 1]> (x)  scores = MatMul(q, k)
        masked = Where(seen, scores, low)  shares = Softmax(masked)  mixed = MatMul(shares, x)
        y = MatMul(mixed, w2) }""",
        {"w1": [64, 64], "w2": [64, 64]},
    ),
}
FLAGS = {
    "product": ["--trials", "120"],
    "range": ["--dim", "height=4:32", "--trials", "40"],
    "precision": ["--max-error", "0.05", "--calibration", "samples.npz", "--trials", "40"],
    "masked": ["--max-error", "0.05", "--calibration", "tokens.npz", "--trials", "20"],
}


def model_of(text, shapes):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]> sample ' + text)
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        fan_in = np.prod(shape[1:]) if len(shape) == 4 else shape[0]
        values = rng.standard_normal(shape) / np.sqrt(fan_in)
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    return model


def main():
    program, folder = Path(sys.argv[1]).absolute(), Path(sys.argv[2])

    def run(*words):
        return subprocess.run([program, *words], cwd=folder, check=True, stdout=subprocess.PIPE).stdout

    samples = np.random.default_rng(0).standard_normal((9, 1, 4, 24, 24), np.float32)
    np.savez(folder / "samples.npz", x=samples[1:])
    np.savez(folder / "tokens.npz", x=np.random.default_rng(0).standard_normal((6, 1, 1024, 64), np.float32))
    np.savez(folder / "precision.in.npz", x=samples[0])
    for name, (text, shapes) in MODELS.items():
        model, config, records = f"{name}.onnx", f"{name}.json", f"{name}.jsonl"
        onnx.save(model_of(text, shapes), folder / model)
        flags = ["--mcpu", "haswell", "--threads", "2", *FLAGS.get(name, ["--trials", "40"])]
        run(model, "--records", records, "-o", config, "--library", "library.db", *flags)
        steps = run("explain", model, "--config", config, "--records", records, "--json")
        (folder / f"{name}.steps.json").write_bytes(steps)
    # Tuning for the machine's own CPU, and then anew, leaves records of every kind.
    for again in ([], ["--remeasure"]):
        files = ["--records", "native.jsonl", "-o", "native.json", "--library", "library.db"]
        run("chain.onnx", *files, "--trials", "20", *again)
    (folder / "native.json").unlink()
    run("compile", "shuffle.onnx", "--config", "shuffle.json", "--mcpu", "x86-64", "-o", "libnet.so")
    run("compile", "range.onnx", "--config", "range.json", "--mcpu", "x86-64", "-o", "libshaped.so")
    files = ["-i", "precision.in.npz", "-o", "precision.out.npz"]
    run("run", "precision.onnx", "--config", "precision.json", *files)
    (folder / "samples.npz").unlink()
    (folder / "tokens.npz").unlink()


if __name__ == "__main__":
    main()
