"""What a session holds, by the resident memory of a process of its own."""

import subprocess
import sys

import numpy as np
import onnx
from models import noise, open_model

PRELUDE = """
import re, sys, numpy
from graph_tune import InferenceSession
def megabytes(key="RssAnon"):
    return int(re.search(key + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) >> 10
"""


def figures(tmp_path, model, script):
    onnx.save(model, tmp_path / "m.onnx")
    command = [sys.executable, "-c", PRELUDE + script, tmp_path / "m.onnx"]
    return [int(word) for word in subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()]


def test_weights_are_held_once(tmp_path):
    weights = {f"w{i}": np.full((1024, 1024), i / 1000, np.float32) for i in range(32)}
    nodes = " ".join(f"t{i + 1} = MatMul(t{i}, w{i})" for i in range(32))
    script = """
before = megabytes()
session = InferenceSession(sys.argv[1])
session.run(None, {"t0": numpy.ones((2, 1024), "f")})
print(megabytes() - before)"""
    (held,) = figures(tmp_path, open_model("float[n, 1024] t0", nodes, ("t32",), **weights), script)
    assert 0.9 * 128 < held < 1.25 * 128


def test_float16_weights_are_not_widened_on_their_way(tmp_path):
    weights = {f"w{i}": np.full((1024, 1024), i / 1000, np.float16) for i in range(64)}
    nodes = " ".join(f"t{i + 1} = MatMul(t{i}, w{i})" for i in range(64))
    script = """
before = megabytes("VmRSS")
InferenceSession(sys.argv[1])
print(megabytes("VmHWM") - before)"""
    (peak,) = figures(tmp_path, open_model("float16[1, 1024] t0", nodes, ("t64",), **weights), script)
    assert peak < 2.5 * 128


def test_memory_that_one_huge_request_took_is_given_back(tmp_path):
    nodes = "a = MatMul(x, w) m = ReduceMax <keepdims = 1> (a) b = Sub(a, m) y = ReduceMin(b)"
    script = """
session = InferenceSession(sys.argv[1])
for rows in (8, 8, 20000):
    before = megabytes()
    session.run(None, {"x": numpy.ones((rows, 8), "f")})
print(megabytes("VmHWM") - megabytes("VmRSS"), megabytes() - before)"""
    taken, kept = figures(tmp_path, open_model("float[n, 8] x", nodes, w=noise(8, 2048)), script)
    assert taken > 100
    assert kept < 10


def test_a_short_warm_up_does_not_leave_attention_quadratic(tmp_path):
    nodes = "k = Transpose <perm = [0, 1, 3, 2]> (x) s = MatMul(x, k) p = Softmax(s) y = MatMul(p, x)"
    script = """
session = InferenceSession(sys.argv[1])
for length in (16, 4096):
    before = megabytes("VmHWM")
    session.run(None, {"x": numpy.ones((1, 2, length, 32), "f")})
print(megabytes("VmHWM") - before)"""
    (taken,) = figures(tmp_path, open_model("float[batch, 2, length, 32] x", nodes), script)
    assert taken < 32  # the scores would take 128
