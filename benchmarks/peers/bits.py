#!/usr/bin/env python3
"""Time a decoder under several configs with an error budget, in turns, on the requests of streams.py.

The best round counts. It needs the Python package on PYTHONPATH.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import graph_tune
from streams import by_names, seconds_by_kind

ROUNDS = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("configs", type=Path, nargs="+")
    arguments = parser.parse_args()
    sessions = [
        by_names(graph_tune.InferenceSession(arguments.model, config)) for config in arguments.configs
    ]
    rounds = [[seconds_by_kind(*session) for session in sessions] for _ in range(ROUNDS)]
    print("| config | layers | error | prompt (ms) | answer (ms) |")
    print("| --- | --- | ---: | ---: | ---: |")
    for config, trials in zip(arguments.configs, zip(*rounds, strict=True), strict=True):
        precision = json.loads(config.read_text())["precision"]
        encodings = Counter(layer["encoding"] for layer in precision["layers"])
        layers = ", ".join(f"{count} {encoding}" for encoding, count in encodings.most_common())
        prompt, answer = (1e3 * min(trial[kind] for trial in trials) for kind in ("prompt", "answer"))
        print(f"| {config.stem} | {layers} | {precision['error']:.3f} | {prompt:.0f} | {answer:.0f} |")


if __name__ == "__main__":
    main()
