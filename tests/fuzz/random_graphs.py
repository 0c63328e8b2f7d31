#!/usr/bin/env python3
"""Compare graph_tune with ONNX Runtime on seeded random graphs, by every route that a user can take.

Needs the Python package on PYTHONPATH. A failing graph stays in --folder. Exits with 1 if there is one.
"""

import argparse
import json
import shlex
import shutil
import signal
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path

import graph_tune
import numpy as np
import onnx
from cases import Case, in_child
from graph_maker import MOST_ELEMENTS
from graph_tune import provider
from oracle import onnxruntime, quiet_options

SECONDS_OF_A_HANG = 300
SELECTIONS = [
    *({"solver": solver} for solver in ("dp", "pbqp", "greedy")),
    *({"desired_layout": layout} for layout in ("NCHW", "NHWC", "NCHW8c", "NCHW16c")),
]


class FindingError(Exception):
    pass


class Trial:
    """One case on one route. Its settings do not depend on which other routes are taken."""

    def __init__(self, case, seed, route, arguments):
        self.case, self.route, self.arguments = case, route, arguments
        self.folder = arguments.folder / str(seed)
        self.rng = np.random.default_rng([seed, list(ROUTES).index(route)])
        self.threads = self.pick([1, 2, 2, 3, 7])
        self.counts = Counter()

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def judge(self, request, outputs):
        if text := self.case.difference(request, outputs):
            raise FindingError(text)
        self.counts[self.route] += 1

    def send_all(self, session):
        """A request without a known answer may be refused, but must not spoil the later ones."""
        for request in self.case.requests:
            try:
                outputs = session.run(None, request.feed)
            except graph_tune.InputError as error:
                if request.tensors and not request.meets_empty_tensor:
                    raise FindingError(f"at {request.shape}, {error}") from error
                continue
            if request.tensors:
                self.judge(request, outputs)

    def by_command_line(self):
        """At fixed shapes."""
        tuner = str(self.arguments.tuner.absolute())
        np.savez(self.folder / "in.npz", **self.case.home.feed)
        model = ["m.onnx", "--inputs", "in.npz", "--threads", str(self.threads)]
        model += ["--mcpu", self.arguments.mcpu] if self.arguments.mcpu else []
        commands = [[tuner, "run", *model, "--outputs", "out.npz"]]
        if self.pick([True, False]):
            ((flag, choice),) = self.pick(SELECTIONS).items()
            commands[0] += ["--config", "c.json"]
            tuning = ["--records", "r.log", "-o", "c.json", "--trials", str(self.arguments.trials)]
            commands.insert(0, [tuner, *model, *tuning, "--" + flag.replace("_", "-"), choice])
        (self.folder / "commands.sh").write_text("".join(shlex.join(words) + "\n" for words in commands))
        for words in commands:
            done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, check=False)
            if done.returncode != 0 or "a candidate for" in done.stderr:
                raise FindingError(f"exit {done.returncode}: {done.stderr.strip()[-2000:]}")
        outputs = np.load(self.folder / "out.npz")
        self.judge(self.case.home, [outputs[port.name] for port in self.case.model.graph.output])

    def by_session(self):
        session = graph_tune.InferenceSession(self.case.model, threads=self.threads)
        self.send_all(session)
        self.counts.update(sessions=1, forms=len(session.cached_shapes))

    def by_range_config(self):
        """Each range starts or ends at the shape that the graph was made on. The inputs are made up."""
        shape, least = self.case.home.shape, self.pick([0, 1, None])
        dims = {
            f"d{axis}": (shape[axis], 2 * shape[axis] + 3)
            if least is None
            else (min(least, shape[axis]), shape[axis])
            for axis in self.case.maker.open_axes
        }
        records = graph_tune.Records()
        options = {
            "dims": dims,
            "threads": self.threads,
            "trials": self.arguments.trials,
            **self.pick(SELECTIONS),
        }
        (self.folder / "tune.json").write_text(json.dumps(options))
        result = graph_tune.tune(self.case.model, records, **options)
        if failures := [record for record in records if record.kind == "failure"]:
            raise FindingError(f"a candidate failed: {failures[0]}")
        self.send_all(graph_tune.InferenceSession(self.case.model, result, threads=self.threads))

    def by_provider(self):
        """Whatever ONNX Runtime gets right on its own must stay right."""
        model = self.case.model.SerializeToString()
        options = quiet_options(self.threads)
        try:
            requests = [self.case.requests[i] for i in in_child(right_without_provider, self.case)]
        except EOFError:
            return
        if not requests:
            return
        options.enable_profiling, options.profile_file_prefix = True, str(self.folder / "profile")
        provider.enable()
        session = onnxruntime.InferenceSession(model, options, enable_fallback=False)
        for request in requests:
            self.judge(request, session.run(None, request.feed))
        events = json.loads(Path(session.end_profiling()).read_text())
        if any(event.get("args", {}).get("provider") == provider.NAME for event in events):
            self.counts["partitions beside foreign operators" if self.case.is_foreign else "partitions"] += 1


ROUTES = {
    "command": Trial.by_command_line,
    "session": Trial.by_session,
    "range": Trial.by_range_config,
    "provider": Trial.by_provider,
}


def right_without_provider(case):
    """The numbers of those requests. ONNX Runtime's rewrites and its shape inference spoil a few."""
    right, session = [], None
    for number, request in enumerate(case.requests):
        try:
            model = case.model.SerializeToString()
            session = session or onnxruntime.InferenceSession(model, quiet_options(), enable_fallback=False)
            if request.tensors and not case.difference(request, session.run(None, request.feed)):
                right.append(number)
        except Exception:  # its errors share no narrower base
            continue
    return right


def take_route(trial):
    """Returns the counts of what was compared, and what went wrong or None."""
    signal.alarm(SECONDS_OF_A_HANG)
    warnings.simplefilter("ignore", graph_tune.GraphTuneWarning)
    try:
        ROUTES[trial.route](trial)
    except Exception as error:
        return trial.counts, str(error) if isinstance(error, FindingError) else repr(error)
    return trial.counts, None


def check(seed, arguments, counts):
    """What went wrong. `counts` gets what was compared."""
    case = Case(seed)
    if not case.maker.outputs or (arguments.small and case.maker.most_elements > MOST_ELEMENTS):
        return []
    folder = arguments.folder / str(seed)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    onnx.save(case.model, folder / "m.onnx")
    findings = []
    for route in arguments.routes:
        if case.is_foreign and route != "provider":
            continue
        try:
            compared, finding = in_child(take_route, Trial(case, seed, route, arguments))
        except EOFError:
            compared, finding = {}, "it crashed or hung"
        counts.update(compared)
        findings += [f"{folder}, {route}: {finding}"] if finding else []
    if case.requests[0].tensors:
        counts.update(
            f"first extent {e}" for e in {0, 1} & {case.requests[0].shape[a] for a in case.maker.open_axes}
        )
    for number, request in enumerate(case.requests if findings else []):
        np.savez(folder / f"request{number}.npz", **request.feed)
    if not findings:
        shutil.rmtree(folder)
    return findings


def gaps_in(counts, routes):
    """Of a run that is long enough to have none."""
    wanted = [*routes, "first extent 0", "first extent 1"]
    wanted += ["partitions", "partitions beside foreign operators"] if "provider" in routes else []
    gaps = [f"nothing was compared for: {name}" for name in wanted if counts[name] == 0]
    return gaps + ["sessions compile again for too many shapes"] * (
        counts["forms"] > 1.15 * counts["sessions"]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuner", type=Path, default=Path("build/graph_tune"))
    parser.add_argument("--folder", type=Path, default=Path("build/random_graphs"))
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=list(ROUTES))
    parser.add_argument("--trials", type=int, default=0, help="measure so many schedules in each tuning")
    parser.add_argument("--mcpu", help="the command line generates code for this CPU, which must run here")
    parser.add_argument("--small", action="store_true", help="leave out the large images")
    arguments = parser.parse_args()
    counts, failures = Counter(), 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        findings = check(seed, arguments, counts)
        failures += bool(findings)
        for finding in findings:
            print(finding, flush=True)
    gaps = gaps_in(counts, arguments.routes) if arguments.count >= 50 else []
    print(
        f"{failures} of {arguments.count} graphs fail; compared: {dict(sorted(counts.items()))}",
        *gaps,
        sep="\n",
    )
    return int(failures > 0 or bool(gaps))


if __name__ == "__main__":
    sys.exit(main())
