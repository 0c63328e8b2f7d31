"""Gives ONNX Runtime a stand-in for a model that graph_tune wholly supports, so that it need not load that.

Session options can change what a model computes, by replacing weights or fixing dimensions, and have no
getters for that. So a stand-in is used only with options that were watched from their creation.
"""

import ctypes
import functools
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_SETTERS = ("add_", "register_", "set_load_cancellation_flag")
_HARMLESS_ENTRIES = ("session.intra_op", "session.inter_op", "session.force_spinning_stop")
# After a run, ONNX Runtime's threads spin for tens of milliseconds, and keep the cores from whatever the
# program does next, such as running another model. 2 ms still spans the gap between a decoder's tokens.
_SHORT_SPIN = ("session.intra_op.spin_duration_us", "2000")

# By id, since a subclass may be unhashable.
_plain_options: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_options_with_entries: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_originals: dict[str, Callable[..., Any]] = {}


def _watched(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(options: Any, *arguments: Any, **keywords: Any) -> Any:
        result = method(options, *arguments, **keywords)
        key = arguments[0] if name == "add_session_config_entry" and arguments else ""
        if name == "__init__":
            _plain_options[id(options)] = options
        elif key.startswith(_HARMLESS_ENTRIES):
            _options_with_entries[id(options)] = options
        else:
            _plain_options.pop(id(options), None)
        return result

    return call


def watch(options_class: type) -> None:
    for name, method in list(vars(options_class).items()):
        if (name == "__init__" or name.startswith(_SETTERS)) and name not in _originals:
            _originals[name] = method
            setattr(options_class, name, _watched(name, getattr(options_class, name)))


def stop_watching(options_class: type) -> None:
    _plain_options.clear()
    _options_with_entries.clear()
    while _originals:
        setattr(options_class, *_originals.popitem())


def are_plain(options: object) -> bool:
    """Whether these session options are known to leave a model as its file has it."""
    return options is None or id(options) in _plain_options


@functools.cache
def _preparer(library: str) -> Callable[[bytes], bytes]:
    function = ctypes.CDLL(library).GraphTunePrepareStandIn
    function.argtypes = [ctypes.c_char_p, ctypes.POINTER(ctypes.c_size_t)]
    function.restype = ctypes.c_void_p

    def prepare(path: bytes) -> bytes:
        size = ctypes.c_size_t()
        start = function(path, ctypes.byref(size))
        return ctypes.string_at(start, size.value) if size.value else b""

    return prepare


def _with_short_spin(options: Any, options_class: type) -> Any:
    """Options with an entry for threads are returned unchanged. Others are copied, as they may be reused."""
    if id(options) in _options_with_entries:
        return options
    copy = options_class()
    for name, member in vars(options_class).items():
        if options is not None and isinstance(member, property) and member.fset:
            setattr(copy, name, getattr(options, name))
    copy.add_session_config_entry(*_SHORT_SPIN)
    return copy


@contextmanager
def standing_in(session: Any, library: str, options_class: type) -> Iterator[bool]:
    """Makes a stand-in the session's model for a while, if there can be one, and says whether there is."""
    options, path, model = session._sess_options, session._model_path, session._model_bytes
    if not path or session._read_config_from_model or not are_plain(options):
        yield False
        return
    prepare = _preparer(library)
    try:
        if stand_in := prepare(os.fsencode(path)):
            session._model_path, session._model_bytes = None, stand_in
            session._sess_options = _with_short_spin(options, options_class)
        yield bool(stand_in)
    except BaseException:
        session._sess_options = options
        raise
    finally:
        session._model_path, session._model_bytes = path, model
        prepare(b"")
