"""Follows the Python manual of version 0.1, in a folder that holds chain.onnx."""

import subprocess

import graph_tune
import numpy as np


def build(object_path, library_path):
    subprocess.run(["cc", "-shared", object_path, "-o", library_path], check=True)


records = graph_tune.Records()
phases = set()
result = graph_tune.tune(
    "chain.onnx",
    records,
    output="net.best.json",
    trials=4,
    threads=1,
    progress=lambda now: phases.add(now.phase),
)
print(result.median_ms, result.predicted_ms, result.lower_bound_ms, result.trials, phases)
graph_tune.Records("all.jsonl").merge(graph_tune.Records.from_string(records.to_string()))
for record in records.best():
    print(record.computation, record.layouts, record.schedule, record.ns)

session = graph_tune.InferenceSession("chain.onnx", "net.best.json", threads=1, cache_size=8, providers=None)
feed = {port.name: np.ones(port.shape, np.float32) for port in session.get_inputs()}
(logits,) = session.run(None, feed)
print(session.get_providers(), session.cached_shapes, session.weights_bytes, logits.shape)
header = graph_tune.compile_library("chain.onnx", result, output="libtuned.so", build=build)
