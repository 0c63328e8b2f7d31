"""Tunes ONNX networks for a CPU, and runs them.

result = graph_tune.tune("net.onnx", records="net.records.jsonl")
session = graph_tune.InferenceSession("net.onnx", result)
outputs = session.run(None, {"image": image})
"""

import ctypes
import importlib
from typing import TYPE_CHECKING, Any

from graph_tune.errors import (
    BuildError,
    ClusterError,
    GraphTuneError,
    GraphTuneWarning,
    InputError,
    MachineError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from graph_tune._core import LocalRunner, Record
    from graph_tune._core import version as __version__
    from graph_tune.cluster import DaskRunner
    from graph_tune.library import compile_library
    from graph_tune.records import Records
    from graph_tune.session import InferenceSession, NodeArg
    from graph_tune.tuning import Progress, Runner, TuneResult, tune

# A process gets one C++ library. Found from here it is the interpreter's, which under conda is newer than the
# system's, and which packages that are imported later need.
ctypes.CDLL("libstdc++.so.6")

# These are imported on first use, since a program that uses only the provider needs none of them, nor the
# extension, which is as large as the provider itself.
_MODULES = {
    "_core": ("LocalRunner", "Record", "__version__"),
    "cluster": ("DaskRunner",),
    "library": ("compile_library",),
    "records": ("Records",),
    "session": ("InferenceSession", "NodeArg"),
    "tuning": ("Progress", "Runner", "TuneResult", "tune"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name == module or name in names:
            importlib.import_module("graph_tune._isolation")
            found = importlib.import_module(f"graph_tune.{module}")
            globals()[name] = found if name == module else getattr(found, name.strip("_"))
            return globals()[name]
    raise AttributeError(f"module 'graph_tune' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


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
