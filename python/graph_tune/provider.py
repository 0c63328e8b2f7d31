"""graph_tune as an execution provider of ONNX Runtime, which runs whatever graph_tune leaves.

python -m graph_tune.provider [--record FOLDER] [--config PATH] [--padding INPUT] SCRIPT [ARGUMENT...] runs a
script after enable(), and -m MODULE a module.
"""

import ctypes
import functools
import itertools
import json
import os
import runpy
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from graph_tune import _stand_ins
from graph_tune.errors import InputError, MachineError

NAME = "GraphTuneExecutionProvider"
_CPU = "CPUExecutionProvider"
_OLDEST = (1, 26)
_STARTUP = str(Path(__file__).with_name("_startup"))
_COMMAND_OPTIONS = "GRAPH_TUNE_PROVIDER_OPTIONS"  # those of python -m graph_tune.provider, as JSON
_USAGE = """usage: python -m graph_tune.provider [--record FOLDER] [--config PATH] [--padding INPUT]
           {SCRIPT | -m MODULE} [ARGUMENT...]
  --record FOLDER  keep a sample of the requests there, which `graph_tune FOLDER` then tunes on
  --config PATH    serve with this config, or with those of a tuned recording
  --padding INPUT  nobody reads the outputs where this mask is 0: skip those tokens, and give zeros"""

_Option = str | os.PathLike[str] | float | Sequence[str | os.PathLike[str]] | None

_lock = threading.Lock()
# ONNX Runtime's own functions, while enable() stands in for them.
_originals: tuple[Callable[..., None], Callable[[int], None]] | None = None
# Each session draws other random numbers, until the program sets a seed.
_random_streams: Iterator[int] = itertools.count()


def get_library_path() -> str:
    """Of the plugin, for onnxruntime.register_execution_provider_library() or its like in any language."""
    path = Path(__file__).with_name("libgraph_tune_provider.so")
    if not path.exists():
        raise MachineError("this graph_tune was built without ONNX Runtime's headers, so it has no provider")
    return str(path)


def get_ep_names() -> list[str]:
    return [NAME]


@functools.cache
def _option_names() -> dict[str, list[str]]:
    """As the plugin has them: "all", those that are "paths", and those that ask for "tuning"."""
    function = ctypes.CDLL(get_library_path()).GraphTuneOptionNames
    function.restype = ctypes.c_char_p
    return dict(json.loads(function()))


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


def _absolute(paths: Any) -> str:
    """Sessions may be made after a change of folder."""
    return "\n".join(os.path.abspath(path) for path in _text(paths).splitlines() if path)


def _named(providers: Any, options: Any) -> dict[str, dict[Any, Any]] | None:
    """Each provider's options. None for arguments that ONNX Runtime should report as malformed."""
    entries = [] if providers is None else providers
    if not isinstance(entries, Sequence):
        return None
    if options is not None and entries:
        if not isinstance(options, Sequence) or len(options) != len(entries):
            return None
        entries = list(zip(entries, options, strict=True))
    named: dict[str, dict[Any, Any]] = {}
    for entry in entries:
        match entry:
            case str(name):
                named.setdefault(name, {})
            case [str(name), dict(own)]:
                named.setdefault(name, own)
            case _:
                return None
    return named


def _forbids_cpu(session_options: Any) -> bool:
    try:
        return bool(session_options.get_session_config_entry("session.disable_cpu_ep_fallback") == "1")
    except RuntimeError:
        return False


@contextmanager
def _model_option(session: Any, settings: dict[str, str]) -> Iterator[dict[str, str]]:
    """A config or a recording needs the model's file, so one that came as bytes gets a file in memory."""
    if not (settings.get("config") or settings.get("record")) or settings.get("model") or session._model_path:
        yield {}
        return
    with open(os.memfd_create("model"), "wb") as file:
        file.write(session._model_bytes)
        file.flush()
        yield {"model": f"/proc/self/fd/{file.fileno()}"}


def _with_provider(create: Callable[..., None], options: dict[str, object]) -> Callable[..., None]:
    ort = _onnxruntime()
    accelerators = set(ort.get_available_providers()) - {NAME, _CPU, "AzureExecutionProvider"}

    @functools.wraps(create)
    def create_with_provider(
        session: Any, providers: Any, provider_options: Any, *rest: Any, **keywords: Any
    ) -> None:
        named = _named(providers, provider_options)
        given = session._sess_options or ort.SessionOptions()
        # ONNX Runtime has reported that a provider failed, and now tries its own CPU.
        is_retry = providers is not None and providers is getattr(session, "_fallback_providers", None)
        is_spared = is_retry or given.has_providers() or given.optimized_model_filepath
        if named is None or is_spared or accelerators & named.keys():
            create(session, providers, provider_options, *rest, **keywords)
            return
        defaults = {
            "threads": given.intra_op_num_threads,
            "random_stream": next(_random_streams),
            "keeps_weights": _stand_ins.are_plain(session._sess_options),
        }
        settings = {key: _text(value) for key, value in (defaults | options | named.pop(NAME, {})).items()}
        if not _forbids_cpu(given):
            named.setdefault(_CPU, {})
        if not settings.keys() & _option_names()["tuning"]:
            # If that fails, the model itself either works, or gives the error that the program expects.
            standing_in = _stand_ins.standing_in(session, get_library_path(), ort.SessionOptions)
            with suppress(Exception), standing_in as has_stand_in:
                if has_stand_in:
                    create(session, [(NAME, settings), *named.items()], None, *rest, **keywords)
                    return
        with _model_option(session, settings) as model:
            create(session, [(NAME, settings | model), *named.items()], None, *rest, **keywords)

    return create_with_provider


def _set_seed(seed: int) -> None:
    """Stands in for onnxruntime.set_seed(). The plugin finds the seed, but cannot tell that it was chosen."""
    global _random_streams
    _onnxruntime().capi._pybind_state.set_seed(seed)
    _random_streams = itertools.repeat(0)


def _settings(options: Mapping[str, object]) -> dict[str, object]:
    """Those of the command line go before the program's own."""
    names = _option_names()
    if unknown := sorted(options.keys() - names["all"]):
        raise InputError(f"the provider has no option {unknown[0]}; it has {', '.join(names['all'])}")
    return {
        key: _absolute(value) if key in names["paths"] else value
        for key, value in (dict(options) | json.loads(os.environ.get(_COMMAND_OPTIONS, "{}"))).items()
        if value is not None
    }


@functools.cache
def _genai() -> Any:
    """GenAI loads an ONNX Runtime of its own, which must be told of the provider once."""
    import onnxruntime_genai

    onnxruntime_genai.register_execution_provider_library(NAME, get_library_path())
    return onnxruntime_genai


def genai_config(folder: str | os.PathLike[str], **options: _Option) -> Any:
    """The onnxruntime_genai.Config of the model in this folder, with the provider and these options."""
    with _lock:
        config = _genai().Config(os.fspath(folder))
    config.append_provider(NAME)
    for key, value in _settings(options).items():
        config.set_provider_option(NAME, key, _text(value))
    return config


def enable(**options: _Option) -> None:
    """Puts the provider first in every onnxruntime.InferenceSession that is made from now on.

    The keywords are the provider's options. `config` may be a list or a recording's folder, and each session
    takes the configs that are for its model. A session is left alone if it asks for an accelerator that this
    ONNX Runtime has, or saves its optimised model.
    """
    global _originals
    ort, settings = _onnxruntime(), _settings(options)
    with _lock:
        if not any(device.ep_name == NAME for device in ort.get_ep_devices()):
            ort.register_execution_provider_library(NAME, get_library_path())
        _originals = _originals or (ort.InferenceSession._create_inference_session, ort.set_seed)
        ort.InferenceSession._create_inference_session = _with_provider(_originals[0], settings)
        ort.set_seed = _set_seed
        _stand_ins.watch(ort.SessionOptions)


def _enable_in_children(is_enabled: bool) -> None:
    folders = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    if is_enabled and _STARTUP not in folders:
        os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, *folders])
    elif not is_enabled and _STARTUP in folders:
        os.environ["PYTHONPATH"] = os.pathsep.join(folder for folder in folders if folder != _STARTUP)


def disable() -> None:
    """Undoes enable(), also for child processes that start later. Sessions that have the provider keep it."""
    global _originals
    with _lock:
        _enable_in_children(False)
        if _originals is not None:
            ort = _onnxruntime()
            ort.InferenceSession._create_inference_session, ort.set_seed = _originals
            _originals = None
            _stand_ins.stop_watching(ort.SessionOptions)


def _refuse(message: str) -> NoReturn:
    """Exits as the graph_tune command does on bad usage."""
    print(message, file=sys.stderr)
    sys.exit(2)


def _take_options(words: list[str]) -> dict[str, str]:
    """Removes ours from the front of the words. The rest are the program's, whatever they look like."""
    options = {"prints_status": "1"}
    while words and words[0].partition("=")[0] in ("--record", "--config", "--padding"):
        flag, equals, value = words.pop(0).partition("=")
        if not equals and words:
            value = words.pop(0)
        if not value:
            _refuse(_USAGE)
        if flag == "--config" and not os.path.exists(value):
            _refuse(f"--config: there is no file or folder {value}")
        earlier = [options["config"]] if flag == "--config" and "config" in options else []
        options[flag.removeprefix("--")] = value if flag == "--padding" else _absolute([*earlier, value])
    return options


def main() -> None:
    del sys.argv[0]
    options = _take_options(sys.argv)
    if is_module := sys.argv[:1] == ["-m"]:
        del sys.argv[0]
    if not sys.argv or sys.argv[0].startswith("-"):
        _refuse(_USAGE)
    from graph_tune import provider  # not this copy, so that the script can call disable()

    os.environ[_COMMAND_OPTIONS] = json.dumps(options)
    provider.enable()
    _enable_in_children(True)
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
