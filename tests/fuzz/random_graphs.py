#!/usr/bin/env python3
"""Compare graph_tune with ONNX Runtime on seeded random graphs, in random layouts and thread counts.

A failing graph stays in --folder with the commands that show the failure. Exits with 1 if there is one.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from graph_maker import Maker, model_of

TOLERANCE = 2e-4  # of an output's largest magnitude, or of 1 if that is larger
SELECTIONS = [
    *(["--solver", solver] for solver in ("dp", "pbqp", "greedy")),
    *(["--desired-layout", layout] for layout in ("NCHW", "NHWC", "NCHW8c", "NCHW16c")),
]


def difference(actual, expected, least_scale):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    scale = (
        np.abs(expected[np.isfinite(expected)]).max(initial=least_scale)
        if expected.dtype == np.float32
        else 0
    )
    wrong = ~np.isclose(actual, expected, rtol=0, atol=TOLERANCE * scale, equal_nan=True)
    if wrong.any():
        first = np.argwhere(wrong)[0].tolist()
        return f"has {wrong.sum()} wrong values; at {first}, {actual[wrong][0]} for {expected[wrong][0]}"
    return None


def check(seed, folder, arguments):
    """What went wrong, or None."""
    tuner, budget = str(arguments.tuner.absolute()), arguments.budget
    maker = Maker(seed)
    outputs = maker.outputs()
    read = {name for node in maker.nodes for name in node.input}
    inputs, constants = (
        {k: a for k, a in given.items() if k in read} for given in (maker.inputs, maker.constants)
    )
    onnx.save(model_of(maker.nodes, inputs, constants, [v.name for v in outputs]), folder / "m.onnx")
    np.savez(folder / "in.npz", **inputs)

    model = ["m.onnx", "--inputs", "in.npz", "--threads", str(maker.pick([1, 2, 2, 7]))]
    model += ["--mcpu", arguments.mcpu] if arguments.mcpu else []
    commands = [[tuner, "run", *model, "--outputs", "out.npz"]]
    if budget != "0" or maker.chance(0.5):
        commands[0] += ["--config", "c.json"]
        tuning = ["--records", "r.log", "-o", "c.json", "--budget", budget, *maker.pick(SELECTIONS)]
        commands.insert(0, [tuner, *model, *tuning])
    (folder / "commands.sh").write_text("".join(shlex.join(command) + "\n" for command in commands))
    for command in commands:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            return f"exit {done.returncode}: {done.stderr.strip()[-300:]}"
    actual = np.load(folder / "out.npz")
    findings = {v.name: difference(actual[v.name], v.array, maker.least_scale()) for v in outputs}
    return next((f"{name} {text}" for name, text in findings.items() if text), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuner", type=Path, default=Path("build/graph_tune"))
    parser.add_argument("--folder", type=Path, default=Path("build/random_graphs"))
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--budget", default="0", help="tune each graph for this long")
    parser.add_argument("--mcpu", help="generate code for this CPU, which must run here")
    arguments = parser.parse_args()
    failures = 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        folder = arguments.folder / str(seed)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        if failure := check(seed, folder, arguments):
            print(f"{folder}: {failure}", flush=True)
            failures += 1
        else:
            shutil.rmtree(folder)
    print(f"{arguments.count - failures} of {arguments.count} graphs match")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
