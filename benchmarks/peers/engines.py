"""Runs one peer on one model. compare.py starts this as a process of its own, so that no engine's
threads or memory disturb another's. Its flags and its `median_ms` are those of `graph_tune bench`."""

import argparse
import functools
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
# One inference from the caller's inputs to outputs in the model's order.
Inference = Callable[[], list[NDArray[Any]]]


def onnx_runtime(model: Path, inputs: Arrays, threads: int, optimise: bool = True) -> Inference:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


def reference(model: Path, inputs: Arrays, threads: int) -> Inference:
    """The model as it is written, with nothing fused or folded."""
    return onnx_runtime(model, inputs, threads, optimise=False)


def open_vino(model: Path, inputs: Arrays, threads: int, precision: str | None = "f32") -> Inference:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # keeps it from reporting its use
    import openvino

    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    if precision:  # it chooses bfloat16 on a CPU that has it
        settings["INFERENCE_PRECISION_HINT"] = precision
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    for name, value in inputs.items():
        request.set_tensor(name, openvino.Tensor(value))  # a copy, which the request keeps alive

    def infer() -> list[NDArray[Any]]:
        return list(request.infer(share_outputs=True).values())

    return infer


def quantise(model: Path, inputs: Path, folder: Path) -> Path:
    """The model in int8, as ONNX Runtime's own tool makes it from these inputs."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime import quantization

    target = folder / f"{model.stem}.int8.onnx"
    if not target.exists() or target.stat().st_mtime < model.stat().st_mtime:
        feeds = iter([dict(np.load(inputs))])
        reader = types.SimpleNamespace(get_next=lambda: next(feeds, None))
        settings = {
            "activation_type": quantization.QuantType.QUInt8,
            "reduce_range": True,
            "per_channel": True,
        }
        quantization.quantize_static(model, target, reader, **settings)
    return target


def convert_for_ncnn(model: Path, folder: Path) -> Path:
    """Returns the .ncnn.param file in `folder`, converting with pnnx unless that is newer than the model."""
    param = folder.resolve() / "model.ncnn.param"
    if param.exists() and param.stat().st_mtime > model.stat().st_mtime:
        return param
    package = importlib.util.find_spec("pnnx")  # importing it would need torch
    if package is None or package.origin is None:
        raise SystemExit("pnnx is not installed")
    folder.mkdir(parents=True, exist_ok=True)
    link = param.with_name("model.onnx")  # pnnx writes beside its input
    link.unlink(missing_ok=True)
    link.symlink_to(model.resolve())
    command = [str(Path(package.origin).with_name("pnnx")), link.name, "fp16=0"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    for leftover in [*folder.glob("model.pnnx*"), *folder.glob("*.py")]:
        leftover.unlink()
    return param


def ncnn_net(param: Path, inputs: Arrays, threads: int) -> Inference:
    import ncnn

    if any(value.shape[0] != 1 for value in inputs.values()):
        raise SystemExit("ncnn has no batches")
    net = ncnn.Net()
    net.opt.num_threads = threads
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage", "vulkan_compute"):
        setattr(net.opt, f"use_{option}", False)
    if net.load_param(str(param)) != 0 or net.load_model(str(param.with_suffix(".bin"))) != 0:
        raise SystemExit("ncnn cannot load the converted model")
    images = [value[0] for value in inputs.values()]
    outputs = [f"out{i}" for i in range(len(net.output_names()))]

    def infer() -> list[NDArray[Any]]:
        with net.create_extractor() as extractor:
            for i, image in enumerate(images):
                extractor.input(f"in{i}", ncnn.Mat(image).clone())  # layers may work in place
            return [np.asarray(extractor.extract(name)[1]) for name in outputs]

    return infer


ENGINES: dict[str, Callable[[Path, Arrays, int], Inference]] = {
    "reference": reference,
    "onnxruntime": onnx_runtime,
    "openvino": open_vino,
    "openvino-default": functools.partial(open_vino, precision=None),
    "ncnn": ncnn_net,
}


def times_ms(infer: Inference, seconds: float, least_runs: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < least_runs or time.perf_counter() < end:
        start = time.perf_counter()
        infer()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--inputs", type=Path, required=True)
    parser.add_argument("--outputs", type=Path, required=True)
    arguments = parser.parse_args()
    infer = ENGINES[arguments.engine](arguments.model, dict(np.load(arguments.inputs)), arguments.threads)
    np.savez(arguments.outputs, *infer())
    if arguments.engine == "reference":
        print("{}")
        return
    times_ms(infer, seconds=0.2, least_runs=3)  # warms up
    print(json.dumps({"median_ms": statistics.median(times_ms(infer, seconds=1, least_runs=5))}))


if __name__ == "__main__":
    main()
