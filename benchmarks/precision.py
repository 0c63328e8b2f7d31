#!/usr/bin/env python3
"""Time the plan for an error budget beside fp32, the two baselines and ONNX Runtime, all in turns.

Beside NAME.onnx lie NAME.calibration.npz and NAME.test.npz, and may lie quantised forms NAME.FORM.onnx. The
rival is the fastest of those files that keeps to the budget on the test samples. Our plans share one file of
records.
"""

import argparse
import random
import statistics
import time
import warnings
from pathlib import Path
from typing import Any, Literal

import graph_tune
import numpy as np
import onnxruntime

Feed = dict[str, Any]
SOLVERS: tuple[Literal["auto", "uniform", "greedy"], ...] = ("auto", "uniform", "greedy")
TURNS = 15
TEST_SAMPLES = 48


def feeds_of(path: Path) -> list[Feed]:
    arrays = dict(np.load(path))
    return [dict(zip(arrays, sample, strict=True)) for sample in zip(*arrays.values(), strict=True)]


def outputs_of(session: Any, feeds: list[Feed]) -> Any:
    return np.stack([session.run(None, feed)[0] for feed in feeds])


def error_of(session: Any, feeds: list[Feed], wanted: Any) -> float:
    return float(np.sqrt(np.mean((outputs_of(session, feeds) - wanted) ** 2)) / wanted.std())


def peer(path: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options)


def race(sessions: dict[str, Any], feed: Feed) -> dict[str, float]:
    """Milliseconds. Each is taken against the first's within a turn, so that the machine's drift cancels."""
    times: dict[str, list[float]] = {name: [] for name in sessions}
    order = random.Random(0)  # whoever follows a peer runs a little slower
    for _ in range(TURNS):
        for name, session in order.sample(list(sessions.items()), len(sessions)):
            time.sleep(0.05)  # for the threads of the one before to stop spinning
            runs: list[float] = []
            while len(runs) < 2 or sum(runs) < 100:
                start = time.perf_counter()
                session.run(None, feed)
                runs.append((time.perf_counter() - start) * 1e3)
            times[name].append(min(runs))
    first = np.array(next(iter(times.values())))
    return {name: float(np.median(first) * np.median(own / first)) for name, own in times.items()}


def compare(model: Path, options: argparse.Namespace) -> dict[float, list[float]]:
    calibration = feeds_of(model.with_suffix(".calibration.npz"))
    test = feeds_of(model.with_suffix(".test.npz"))[:TEST_SAMPLES]
    records = options.records.replace("{}", model.stem)
    peers = {
        path.name: peer(path, options.threads) for path in [model, *model.parent.glob(f"{model.stem}.*.onnx")]
    }
    wanted = outputs_of(peers[model.name], test)
    errors = {
        name: 0 if name == model.name else error_of(session, test, wanted) for name, session in peers.items()
    }
    ratios = {}
    for budget in options.max_error:
        sessions = {}
        for solver in SOLVERS:
            result = graph_tune.tune(
                model,
                records,
                max_error=budget,
                calibration=calibration,
                solver=solver,
                threads=options.threads,
            )
            sessions[str(solver)] = graph_tune.InferenceSession(model, result.config)
        sessions["fp32"] = graph_tune.InferenceSession(model, threads=options.threads)
        rivals = {name: session for name, session in peers.items() if errors[name] <= budget}
        ms = race(sessions | rivals, test[0])
        others = [ms["fp32"], ms["uniform"], ms["greedy"], min(ms[name] for name in rivals)]
        ratios[budget] = [other / ms["auto"] for other in others]
        error = error_of(sessions["auto"], test, wanted)
        print_row(model.stem, budget, f"{error:.3f} | {ms['auto']:.1f}", ratios[budget])
    return ratios


def print_row(name: str, budget: float, own: str, ratios: list[float]) -> None:
    print(f"| {name} | {budget} | {own} | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--max-error", type=float, nargs="+", default=[0.05, 0.1])
    parser.add_argument("--records", default="{}.records.jsonl", help="a path; {} stands for a model's stem")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    onnxruntime.disable_telemetry_events()
    warnings.simplefilter("ignore", graph_tune.GraphTuneWarning)
    print("| network | budget | test error | ms | fp32 | one encoding | greedy | ONNX Runtime |")
    print("| --- |" + " ---: |" * 7)
    rows = [compare(model, options) for model in options.models]
    for budget in options.max_error:
        columns = zip(*(row[budget] for row in rows), strict=True)
        print_row("geometric mean", budget, " | ", [statistics.geometric_mean(column) for column in columns])


if __name__ == "__main__":
    main()
