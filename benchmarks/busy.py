#!/usr/bin/env python3
"""Print a model's mean latency with several thread counts, while other programs keep the cores busy."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from baselines import graph_tune


@contextlib.contextmanager
def busy_programs(count: int) -> Iterator[None]:
    programs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for program in programs:
            program.kill()
            program.wait()


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, cores, 4 * cores])
    parser.add_argument("--busy", type=int, nargs="+", default=[0, cores // 2, cores, 2 * cores])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--program", default=str(Path(__file__).parents[1] / "build" / "graph_tune"))
    options = parser.parse_args()
    print("| busy programs |", *(f"`--threads {threads}` (ms) |" for threads in options.threads))
    print("| ---: |" + " ---: |" * len(options.threads))
    for count in options.busy:
        means: dict[int, list[float]] = {threads: [] for threads in options.threads}
        with busy_programs(count):
            for _ in range(options.rounds):
                for threads, times in means.items():
                    times.append(
                        graph_tune(options.program, "bench", options.model, "--threads", threads)["mean_ms"]
                    )
        print(f"| {count} |", *(f"{statistics.median(times):.1f} |" for times in means.values()), flush=True)


if __name__ == "__main__":
    main()
