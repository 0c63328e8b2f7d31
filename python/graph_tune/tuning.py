"""Tunes a model, as the main form of the command line does."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graph_tune import _core
from graph_tune._arguments import Build, Dims, ModelLike, PathLike, Shapes, arrays, load_model, machine
from graph_tune.errors import InputError
from graph_tune.records import Records

_Outputs = list[dict[str, NDArray[Any]]]


class Runner(Protocol):
    """Where candidates are built and timed: a LocalRunner, a DaskRunner, or an object of your own."""

    @property
    def machine(self) -> str:
        """The `machine` of a LocalRunner where the jobs run. It sets the target."""

    def run(self, jobs: list[str]) -> list[str]:
        """For each job, what such a LocalRunner gives for it, or "" if the job was lost."""


@dataclass(frozen=True)
class Progress:
    phase: Literal["calibrating", "measuring", "racing", "checking", "timing"]
    elapsed_s: float
    left_s: float
    """Of measuring, at most."""
    trials: int
    predicted_ms: float
    """Of the best plan so far."""


@dataclass(frozen=True)
class TuneResult:
    """The config, and the figures of the command line's summary."""

    config: str = field(repr=False)
    """JSON text."""
    solver: str
    optimal: bool
    predicted_ms: float
    lower_bound_ms: float
    median_ms: float | None
    """On this machine; None if it cannot run the target's code."""
    error: float | None
    """As a share of an output's largest magnitude; None if nothing could be checked."""
    threads: int
    trials: int
    """Measured by this call."""
    failures: int
    transforms: int
    copies: int
    measured_steps: int
    estimated_steps: int
    disturbed: bool = False
    """Other programs took the cores during some timings; the next tuning repeats those."""
    precision_error: float | None = None
    """With `max_error`: the error that was verified."""
    encodings: dict[str, float] = field(default_factory=dict, hash=False)
    """With `max_error`: the share of the multiplications in each."""


def _shapes(feed: Mapping[str, ArrayLike]) -> dict[str, list[int]]:
    return {name: list(np.shape(tensor)) for name, tensor in feed.items()}


def tune(
    model: ModelLike,
    records: Records | PathLike | None = None,
    *,
    output: PathLike | None = None,
    budget: float | None = None,
    trials: int | None = None,
    early_stopping: int | None = None,
    remeasure: bool = False,
    threads: int | None = None,
    target: str = "",
    input_shapes: Shapes | None = None,
    dims: Dims | None = None,
    inputs: Mapping[str, ArrayLike] | Sequence[Mapping[str, ArrayLike]] | None = None,
    padding: str | None = None,
    tuner: Literal["guided", "xgb", "ga", "random", "gridsearch"] = "guided",
    seed: int = 0,
    solver: Literal["auto", "dp", "pbqp", "greedy", "uniform"] = "auto",
    desired_layout: str = "",
    pins: Mapping[str, str] | None = None,
    winograd: bool = True,
    library: PathLike | None = None,
    timeout: float = 10,
    parallel: int = 0,
    build: Build | None = None,
    runner: Runner | None = None,
    progress: Callable[[Progress], object] | None = None,
    max_memory: int | None = None,
    max_error: float | None = None,
    calibration: Iterable[Mapping[str, ArrayLike]] = (),
    metric: Literal["rms", "kl"] | Callable[[list[int], _Outputs, _Outputs], float] | None = None,
) -> TuneResult:
    """Measures what `records` lacks, selects a schedule for each node, and checks and times the network.

    The keywords are the command line's flags, with times in seconds. Ctrl-C, or an exception from
    `progress` or `runner`, ends the tuning; the records keep every finished measurement.

    Args:
        model: a path, the bytes of an ONNX file, or an onnx.ModelProto.
        records: a file to read and append to, or Records. By default they are not kept.
        output: where to write the config, which the result holds in any case.
        dims: an extent for each named dimension, or (least, greatest) to keep it open.
        inputs: what the outputs are checked on. Their shapes fix open dimensions. A list of feeds keeps open
            what they differ in, and tunes for them all.
        padding: as InferenceSession takes it.
        build: a command, or build(object_path, library_path), which links each candidate. Several threads
            call it, and an exception fails that candidate alone.
        runner: where to measure, if not on this machine.
        progress: called many times a second, on the calling thread.
        max_memory: the most bytes that the packed weights and the arena may take.
        max_error: lets layers compute in narrower numbers, as far as the outputs keep within this error.
        calibration: feeds of real inputs, for `max_error`. If their shapes differ, all shapes are served.
        metric: the measure of the error: "rms", or "kl" for the divergence of a language model's logits. Or
            your own: metric(samples, outputs, expected) gets the numbers of some samples, and for each a dict
            of a plan's outputs and one of float32's.
    """
    if runner is not None and (build is not None or parallel):
        raise InputError("a runner builds its own candidates; give `build` and `parallel` to the runner")
    options = _core.TuneOptions()
    options.machine = machine(target, threads)
    options.budget_s = budget
    options.trials = trials
    options.early_stopping = early_stopping
    options.remeasure = remeasure
    options.strategy = tuner
    options.seed = seed
    options.solver = solver
    options.desired_layout = desired_layout
    options.pins = dict(pins or {})
    options.winograd = winograd
    options.library = os.fspath(library or "")
    options.timeout_s = timeout
    options.parallel = parallel
    options.config_path = os.fspath(output or "")
    options.max_error = max_error
    if isinstance(metric, str):
        if metric not in ("rms", "kl"):
            raise InputError(f'the metric is "{metric}"; use "rms", "kl" or a function')
        options.kl_divergence, metric = metric == "kl", None
    if max_memory is not None and max_memory <= 0:
        raise InputError("max_memory must be a number of bytes above 0")
    options.max_memory = max_memory

    # A loader may fill one buffer again and again.
    feeds = []
    for feed in calibration:
        if not isinstance(feed, Mapping):
            raise InputError("each calibration sample must map the names of the inputs to arrays")
        feeds.append(copy.deepcopy(dict(feed)))
    given = [inputs] if isinstance(inputs, Mapping) else list(inputs or [{}])
    # Samples of one shape fix the model's, but not the batch of a range.
    requests = [_shapes(feed) for feed in feeds] if len(given) == 1 else []
    has_range = any(isinstance(extent, Sequence) for extent in (dims or {}).values())
    fix = requests and not has_range and all(shapes == requests[0] for shapes in requests)
    shapes = requests[:1] if fix else [_shapes(feed) for feed in given]
    loaded = load_model(model, input_shapes, dims, shapes, [] if fix else requests, padding)
    typical = shapes.index(loaded.input_shapes()) if loaded.input_shapes() in shapes else 0
    tensors = arrays(given[typical], loaded.input_types())
    samples = [arrays(feed, loaded.input_types()) for feed in feeds]
    report = None if progress is None else lambda fields: progress(Progress(**fields))
    with (records if isinstance(records, Records) else Records(records))._held() as held:
        return TuneResult(
            **_core.tune(loaded, held, options, tensors, build, runner, report, samples, metric)
        )
