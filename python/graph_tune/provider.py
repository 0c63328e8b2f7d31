"""graph_tune as an execution provider of ONNX Runtime, which runs whatever graph_tune leaves.

python -m graph_tune.provider SCRIPT [ARGUMENT...] runs a script after enable().
"""

import functools
import os
import runpy
import sys
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from graph_tune._arguments import PathLike
from graph_tune.errors import InputError, MachineError

NAME = "GraphTuneExecutionProvider"
_CPU = "CPUExecutionProvider"
_OLDEST = (1, 26)
_OPTIONS = ("config", "model", "threads", "cache_size", "winograd", "records", "library", "budget")

_lock = threading.Lock()
_original: Callable[..., None] | None = None


def get_library_path() -> str:
    """Of the plugin, for onnxruntime.register_execution_provider_library() or its like in any language."""
    path = Path(__file__).with_name("libgraph_tune_provider.so")
    if not path.exists():
        raise MachineError("this graph_tune was built without ONNX Runtime's headers, so it has no provider")
    return str(path)


def get_ep_names() -> list[str]:
    return [NAME]


def _onnxruntime() -> Any:
    needed = "graph_tune's provider needs ONNX Runtime {}.{} or later".format(*_OLDEST)
    try:
        import onnxruntime
    except ImportError as error:
        raise MachineError(f"{needed}: pip install onnxruntime") from error
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _OLDEST:
        raise MachineError(f"{needed}, and this is {onnxruntime.__version__}: pip install -U onnxruntime")
    return onnxruntime


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return "\n".join(map(_text, value)) if isinstance(value, list | tuple) else str(value)


def _named(providers: Sequence[Any] | None, options: Sequence[Any] | None) -> dict[str, Mapping[str, Any]]:
    if options is not None:
        return dict(zip(providers or (), options, strict=False))
    return dict(entry if isinstance(entry, tuple) else (entry, {}) for entry in providers or ())


def enable(**options: PathLike | float | Sequence[PathLike]) -> None:
    """Puts the provider first in every onnxruntime.InferenceSession that is made from now on.

    The keywords are the provider's options. A session is left alone if it asks for an accelerator that this
    ONNX Runtime has, or saves its optimised model.
    """
    global _original
    if unknown := sorted(options.keys() - set(_OPTIONS)):
        raise InputError(f"the provider has no option {unknown[0]}; it has {', '.join(_OPTIONS)}")
    ort = _onnxruntime()
    with _lock:
        if not any(device.ep_name == NAME for device in ort.get_ep_devices()):
            ort.register_execution_provider_library(NAME, get_library_path())
        create = _original = _original or ort.InferenceSession._create_inference_session
    others = set(ort.get_available_providers()) - {NAME, _CPU, "AzureExecutionProvider"}
    failed: weakref.WeakSet[Any] = weakref.WeakSet()  # ONNX Runtime reports those, and tries its own CPU

    @functools.wraps(create)
    def create_with_provider(session: Any, providers: Any, provider_options: Any, *rest: Any) -> None:
        named = _named(providers, provider_options)
        given = session._sess_options or ort.SessionOptions()
        has_its_own = others & named.keys() or given.has_providers()
        if has_its_own or given.optimized_model_filepath or session in failed:
            create(session, providers, provider_options, *rest)
            return
        settings = {"threads": given.intra_op_num_threads, **options, **named.pop(NAME, {})}
        ours = {key: _text(value) for key, value in settings.items()}
        failed.add(session)
        create(session, list(({NAME: ours} | named | {_CPU: named.get(_CPU, {})}).items()), None, *rest)
        failed.discard(session)

    ort.InferenceSession._create_inference_session = create_with_provider


def disable() -> None:
    """Undoes enable(). Sessions that have the provider keep it."""
    global _original
    with _lock:
        if _original is not None:
            _onnxruntime().InferenceSession._create_inference_session, _original = _original, None


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit("usage: python -m graph_tune.provider SCRIPT [ARGUMENT...]")
    from graph_tune import provider  # not this copy, so that the script can call disable()

    provider.enable()
    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
