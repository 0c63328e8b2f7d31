"""Loads the extension so that its LLVM, ONNX and protobuf neither take nor lend symbols."""

import ctypes
import importlib
import os
import sys

# One symbol each that every version of protobuf, ONNX and LLVM has.
_TELLTALES = (
    "_ZN6google8protobuf23ShutdownProtobufLibraryEv",
    "_ZN4onnx10ModelProtoD1Ev",
    "LLVMContextCreate",
)


def _load_extension() -> None:
    flags = os.RTLD_NOW | os.RTLD_LOCAL
    # Only when another copy is global, since deep binding also bypasses a preloaded malloc.
    if any(hasattr(ctypes.CDLL(None), symbol) for symbol in _TELLTALES):
        flags |= os.RTLD_DEEPBIND
    previous = sys.getdlopenflags()
    sys.setdlopenflags(flags)
    try:
        importlib.import_module("graph_tune._core")
    finally:
        sys.setdlopenflags(previous)


_load_extension()
