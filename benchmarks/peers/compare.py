"""Times graph_tune beside ONNX Runtime, OpenVINO and ncnn, checks all outputs, and prints a Markdown table.
Exits with 1 if graph_tune failed or was wrong on any model."""

import argparse
import importlib.metadata
import json
import math
import platform
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import engines
import numpy as np
import onnx
from numpy.typing import NDArray
from results import NARROW, OURS, PEERS, Results, Row

HERE = Path(__file__).resolve().parent
Command = list[str | Path]


class EngineError(Exception):
    """An engine could not run a model, or got it wrong."""


def run(command: Command) -> dict[str, Any]:
    """The JSON object that the command prints."""
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        raise EngineError((process.stderr.strip() or f"exit status {process.returncode}").splitlines()[-1])
    return dict(json.loads(process.stdout[process.stdout.index("{") :]))


def write_inputs(model: Path, path: Path) -> list[str]:
    """Saves seeded inputs, and returns the names of the outputs."""
    graph = onnx.load(model, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    random = np.random.default_rng(0)
    inputs: dict[str, Any] = {}
    for port in (port for port in graph.input if port.name not in weights):
        shape = [dim.dim_value or 1 for dim in port.type.tensor_type.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        inputs[port.name] = (random.standard_normal(shape) if dtype.kind == "f" else np.ones(shape)).astype(
            dtype
        )
    np.savez(path, **inputs)
    return [port.name for port in graph.output]


def read_outputs(path: Path, names: list[str] | None) -> list[NDArray[Any]]:
    with np.load(path) as archive:
        return [archive[name].astype(np.float64).ravel() for name in names or archive.files]


def relative_error(actual: list[NDArray[Any]], expected: list[NDArray[Any]]) -> float:
    """The largest difference, as a share of its output's largest magnitude."""
    if [a.size for a in actual] != [e.size for e in expected]:
        return math.inf
    errors = [
        np.abs(a - e).max() / max(np.abs(e).max(), 1e-30) for a, e in zip(actual, expected, strict=True)
    ]
    return float(np.max(errors))


def tuned_config(model: Path, options: argparse.Namespace) -> Path:
    config: Path = options.work / f"{model.stem}.t{options.threads}.json"
    if not config.exists():
        budget = ["--budget", options.budget] if options.budget else []
        flags: Command = [
            "--records",
            config.with_suffix(".log"),
            "-o",
            config,
            "--threads",
            str(options.threads),
            "--json",
        ]
        run([options.graph_tune, model, *flags, *budget])
    return config


def command_of(engine: str, model: Path, options: argparse.Namespace) -> Command:
    """Tunes or converts the model, where that is still to do."""
    if engine.endswith(":int8"):
        engine = engine.removesuffix(":int8")
        model = engines.quantise(model, options.scratch / "inputs.npz", options.work)
        if engine == OURS:
            return [options.graph_tune, "bench", model, "--json"]
    if engine == OURS:
        return [options.graph_tune, "bench", model, "--config", tuned_config(model, options), "--json"]
    if engine == "ncnn":
        try:
            model = engines.convert_for_ncnn(
                model, (options.ncnn_models or options.work) / f"{model.stem}.ncnn"
            )
        except subprocess.CalledProcessError as error:
            raise EngineError("pnnx cannot convert it") from error
    return [sys.executable, HERE / "engines.py", engine, model]


def measure(model: Path, options: argparse.Namespace) -> Row:
    row = Row(model.stem)
    inputs, outputs = options.scratch / "inputs.npz", options.scratch / "outputs.npz"
    names = write_inputs(model, inputs)
    flags: Command = ["--threads", str(options.threads), "--inputs", inputs, "--outputs", outputs]
    try:
        run(command_of("reference", model, options) + flags)
    except EngineError as error:
        return Row(model.stem, failures={OURS: f"there is no reference to check against: {error}"})
    expected = read_outputs(outputs, None)
    samples: dict[str, list[float]] = {engine: [] for engine in [OURS, *options.peers]}
    samples |= {engine: [] for engine in NARROW if options.narrow}
    # Taking turns spreads the machine's slow spells over all engines.
    for _ in range(options.rounds):
        for engine in list(samples):
            try:
                samples[engine].append(run(command_of(engine, model, options) + flags)["median_ms"])
                if engine in NARROW:
                    continue
                error_share = relative_error(
                    read_outputs(outputs, names if engine == OURS else None), expected
                )
                if not error_share <= options.tolerance:
                    raise EngineError(f"the outputs are off by {error_share:.1e}")
                row.errors[engine] = error_share
            except EngineError as error:
                row.failures[engine] = str(error)
                del samples[engine]
    row.ms = {engine: statistics.median(times) for engine, times in samples.items()}
    return row


def cpu_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=Path, help="ONNX files, such as those of export.py")
    add(
        "--work",
        type=Path,
        required=True,
        help="keeps records and configs; a NAME.tTHREADS.json here is reused",
    )
    add("--graph-tune", type=Path, default=HERE.parents[1] / "build/graph_tune", help="the executable")
    add("--threads", type=int, default=1)
    add("--budget", help="for tuning each model that has no config yet")
    add("--rounds", type=int, default=3, help="turns of about a second for each engine (default: 3)")
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    add(
        "--tolerance", type=float, default=1e-4, help="a larger error drops the engine's time (default: 1e-4)"
    )
    add("--narrow", action="store_true", help="also time OpenVINO's default precision, and int8")
    add("--ncnn-models", type=Path, help="keeps the models converted for ncnn (default: the work folder)")
    add("--results", type=Path, help="also write the figures to this JSON file, for chart.py")
    options = parser.parse_args()
    for path in [options.graph_tune, *options.models]:
        if not path.is_file():
            parser.error(f"{path}: no such file")
    if min(options.rounds, options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    options.graph_tune = options.graph_tune.resolve()
    return options


def main() -> int:
    options = parse_options()
    options.work.mkdir(parents=True, exist_ok=True)
    results = Results(
        cpu_name(), options.threads, {peer: importlib.metadata.version(peer) for peer in options.peers}
    )
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        for model in options.models:
            row = measure(model, options)
            print(
                row.network,
                *(f"{engine} {ms:.2f} ms" for engine, ms in row.ms.items()),
                sep="  ",
                file=sys.stderr,
            )
            results.rows.append(row)
            if options.results:
                results.save(options.results)
    print(results.table())
    return int(any(OURS in row.failures for row in results.rows))


if __name__ == "__main__":
    sys.exit(main())
