#!/usr/bin/env python3
"""Time the start, and requests of varying shapes, on ONNX Runtime with and without the provider and OpenVINO.

The model's inputs say which requests it gets: a decoder gets a prompt of 256 tokens and then 32 single
ones, a text encoder padded batches of 16 texts of 8 to 128 tokens, and an image network pictures of several
sizes. Each engine runs in a process of its own, in turns, and its best round counts. It needs the Python
package on PYTHONPATH.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from engines import Arrays

ENGINES = ("onnxruntime", "openvino", "graph_tune")
Run = Callable[[Arrays], Arrays]
Shapes = dict[str, list[Any]]


def opened(engine: str, model: Path, threads: int) -> tuple[Run, Shapes]:
    if engine == "openvino":
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # keeps it from reporting its use
        import openvino

        settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
        compiled = openvino.Core().compile_model(model, "CPU", settings)
        request = compiled.create_infer_request()
        shapes = {i.any_name: [d.get_min_length() for d in i.partial_shape] for i in compiled.inputs}
        return lambda feed: {port.any_name: value for port, value in request.infer(feed).items()}, shapes
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return by_names(onnxruntime.InferenceSession(model, options))


def by_names(session: Any) -> tuple[Run, Shapes]:
    """Takes ONNX Runtime's session, or ours."""
    names = [output.name for output in session.get_outputs()]
    shapes = {i.name: i.shape for i in session.get_inputs()}
    return lambda feed: dict(zip(names, session.run(None, feed), strict=True)), shapes


def served(run: Run, shapes: Shapes) -> Iterator[str]:
    """Runs each request, and then gives its kind."""
    random = np.random.default_rng(0)
    caches = [name for name in shapes if name.startswith("past_key_values")]

    def text(lengths: Any, past: int = 0) -> Arrays:
        ids = random.integers(1000, 20000, (len(lengths), max(lengths)))
        mask = np.arange(past + ids.shape[1]) < past + np.array(lengths)[:, None]
        feed = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids}
        feed["position_ids"] = past + np.arange(ids.shape[1])[None]
        return {name: value for name, value in feed.items() if name in shapes}

    if caches:
        cache = {name: np.zeros((1, shapes[name][1], 0, shapes[name][3]), np.float32) for name in caches}
        for length in [256] + [1] * 32:
            outputs = run(text([length], cache[caches[0]].shape[2]) | cache)
            cache = {name: outputs[name.replace("past_key_values", "present")] for name in caches}
            yield "prompt" if length > 1 else "answer"
    elif "input_ids" in shapes:
        for _ in range(6):
            run(text(np.exp(random.uniform(np.log(8), np.log(128), 16)).astype(int)))
            yield "padded batches"
    else:
        for height, width in 32 * random.integers(4, 20, (6, 2)):
            run({name: random.random((1, 3, height, width), np.float32) for name in shapes})
            yield "pictures"


def seconds_by_kind(run: Run, shapes: Shapes) -> dict[str, float]:
    seconds: dict[str, float] = {}
    start = time.perf_counter()
    for kind in served(run, shapes):
        seconds[kind] = seconds.get(kind, 0) + time.perf_counter() - start
        start = time.perf_counter()
    return seconds


def serve(engine: str, model: Path, threads: int) -> dict[str, float]:
    """Seconds for each kind of request, and until the first answer."""
    __import__("openvino" if engine == "openvino" else "onnxruntime")
    start = time.perf_counter()
    if engine == "graph_tune":
        from graph_tune import provider

        provider.enable(padding="attention_mask")
    run, shapes = opened(engine, model, threads)
    next(served(run, shapes))
    return {"start": time.perf_counter() - start} | seconds_by_kind(run, shapes)


def rows(model: Path, threads: int, rounds: int) -> Iterator[str]:
    trials: dict[str, list[dict[str, float]]] = {engine: [] for engine in ENGINES}
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache, "ORT_DISABLE_TELEMETRY": "1"}
        for engine in ENGINES * rounds:
            command = [sys.executable, __file__, str(model), f"--threads={threads}", f"--serve={engine}"]
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            if done.returncode == 0:
                trials[engine].append(json.loads(done.stdout))
            elif engine != "openvino":  # which lacks some operators
                sys.exit(done.stderr)
    for kind in trials["graph_tune"][0]:
        *peers, ours = (min((t[kind] for t in trials[engine]), default=np.inf) for engine in ENGINES)
        cells = [f"{1e3 * seconds:.0f}" if seconds < np.inf else "-" for seconds in (*peers, ours)]
        first = f" ({1e3 * trials['graph_tune'][0][kind]:.0f})" if kind == "start" else ""
        yield f"| {model.stem} | {kind} | {' | '.join(cells)}{first} | {min(peers) / ours:.2f}x |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--serve", choices=ENGINES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        print(json.dumps(serve(arguments.serve, arguments.models[0], arguments.threads)))
        return
    print("| model | requests | ONNX Runtime (ms) | OpenVINO (ms) | provider (ms) | over the faster peer |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for model in arguments.models:
        print(*rows(model, arguments.threads, arguments.rounds), sep="\n", flush=True)


if __name__ == "__main__":
    main()
