"""Enables the provider in the child processes of `python -m graph_tune.provider`.

That command puts this folder on PYTHONPATH, so every Python that it starts imports this module. Nothing else
is loaded until the child imports onnxruntime.
"""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from types import ModuleType

_FOLDER = os.path.dirname(__file__)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if _FOLDER not in os.environ.get("PYTHONPATH", "").split(os.pathsep):
            return  # the child has called disable()
        # A child in another environment, which lacks graph_tune or has an old ONNX Runtime, runs as before.
        try:
            from graph_tune import MachineError, provider
        except ImportError:
            return
        try:
            provider.enable()
        except MachineError:
            return


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "onnxruntime" else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


def _run_hidden_sitecustomize() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != _FOLDER]
    spec = PathFinder.find_spec(__name__)
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


sys.meta_path.insert(0, _Finder())
_run_hidden_sitecustomize()
