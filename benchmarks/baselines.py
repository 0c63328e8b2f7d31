#!/usr/bin/env python3
"""Print the tuned plan of each model beside the untuned one and the two baselines, all from one race.

A model is tuned unless its records say that it was. Then the baselines are measured, and the four plans race.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

COLUMNS = ("untuned", "greedy", "uniform")


def graph_tune(program: str, *words: object) -> Any:
    command = [program, *map(str, words), "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(command)} failed with status {done.returncode}")
    return json.loads(done.stdout)


def race(model: Path, options: argparse.Namespace, folder: Path) -> Any:
    records = options.records.replace("{}", model.stem)
    threads = ["--threads", options.threads] if options.threads else []
    files = ["--records", records, "-o", folder / "config", "--report", folder / "report"]
    summary = graph_tune(options.program, model, *files, *threads)
    if summary["not_raced"]:
        raise SystemExit(f"{model}: not raced: {summary['not_raced']}")
    return summary


def gain(summary: Any, baseline: str) -> float:
    return float(summary["raced_ms"][baseline] / summary["raced_ms"][summary["solver"]])


def row_of(model: Path, summary: Any) -> list[str]:
    return [
        model.stem,
        f"{summary['raced_ms'][summary['solver']]:.2f}",
        *(f"{gain(summary, column):.2f}" for column in COLUMNS),
        f"{summary['predicted_ms'] / summary['median_ms'] - 1:+.0%}",
        f"{summary['transforms']}, {summary['copies']}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--records", default="{}.records.jsonl", help="a path; {} stands for a model's stem")
    parser.add_argument("--threads", type=int, help="as in the tuning")
    parser.add_argument("--program", default=str(Path(__file__).parents[1] / "build" / "graph_tune"))
    options = parser.parse_args()
    print("| network | solver (ms) | untuned | greedy | uniform | prediction | transforms, copies |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    summaries = []
    for model in options.models:
        with tempfile.TemporaryDirectory() as folder:
            summaries.append(race(model, options, Path(folder)))
        print(f"| {' | '.join(row_of(model, summaries[-1]))} |", flush=True)
    means = [statistics.geometric_mean(gain(summary, column) for summary in summaries) for column in COLUMNS]
    print(f"| geometric mean | | {' | '.join(f'{mean:.2f}' for mean in means)} | | |")


if __name__ == "__main__":
    main()
