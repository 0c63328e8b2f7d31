"""Tunes ONNX networks for a CPU, and runs them.

result = graph_tune.tune("net.onnx", records="net.records.jsonl")
session = graph_tune.InferenceSession("net.onnx", result)
outputs = session.run(None, {"image": image})
"""

from graph_tune import _isolation  # noqa: F401 (before anything else imports the extension)
from graph_tune._core import LocalRunner, Record
from graph_tune._core import version as __version__
from graph_tune.cluster import DaskRunner
from graph_tune.errors import (
    BuildError,
    ClusterError,
    GraphTuneError,
    GraphTuneWarning,
    InputError,
    MachineError,
    UnsupportedError,
)
from graph_tune.library import compile_library
from graph_tune.records import Records
from graph_tune.session import InferenceSession, NodeArg
from graph_tune.tuning import Progress, Runner, TuneResult, tune

__all__ = [
    "BuildError",
    "ClusterError",
    "DaskRunner",
    "GraphTuneError",
    "GraphTuneWarning",
    "InferenceSession",
    "InputError",
    "LocalRunner",
    "MachineError",
    "NodeArg",
    "Progress",
    "Record",
    "Records",
    "Runner",
    "TuneResult",
    "UnsupportedError",
    "__version__",
    "compile_library",
    "tune",
]
