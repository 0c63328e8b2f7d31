"""What the public functions accept for a model, a config or a tensor, and the extension's form of each."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graph_tune import _core
from graph_tune.errors import InputError


@runtime_checkable
class ModelProto(Protocol):
    """An onnx.ModelProto. It crosses as bytes, since its protobuf is not ours."""

    def SerializeToString(self) -> bytes: ...


@runtime_checkable
class HasConfig(Protocol):
    """A TuneResult."""

    @property
    def config(self) -> str: ...


PathLike: TypeAlias = str | os.PathLike[str]
ModelLike: TypeAlias = PathLike | bytes | ModelProto
ConfigLike: TypeAlias = PathLike | HasConfig
Shapes: TypeAlias = Mapping[str, Sequence[int]]
Dims: TypeAlias = Mapping[str, int | tuple[int, int]]
Build: TypeAlias = str | Callable[[Path, Path], object]

DTYPES = tuple(map(np.dtype, ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "bool")))


def model_source(model: ModelLike) -> bytes | Path:
    if isinstance(model, bytes):
        return model
    if isinstance(model, str | os.PathLike):
        return Path(model)
    if isinstance(model, ModelProto):
        return model.SerializeToString()
    raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")


def load_model(
    model: ModelLike,
    input_shapes: Shapes | None,
    dims: Dims | None,
    samples: Sequence[Shapes],
    requests: Sequence[Shapes] = (),
    padding: str | None = None,
) -> _core.Model:
    """One sample fixes what is still open, and several keep open what they differ in.

    With `requests`, all stays open.
    """
    ranges = {name: extent for name, extent in (dims or {}).items() if isinstance(extent, Sequence)}
    fixed = {name: extent for name, extent in (dims or {}).items() if not isinstance(extent, Sequence)}
    given, several = (samples[0], []) if len(samples) == 1 else ({}, samples)
    source = model_source(model)
    return _core.Model.load(
        source, input_shapes or {}, fixed, given, ranges, several, requests, padding or ""
    )


def config_file(config: ConfigLike) -> _core.ConfigFile:
    if isinstance(config, HasConfig):
        config = config.config
    if isinstance(config, str) and config.lstrip("\ufeff \t\r\n").startswith("{"):
        return _core.ConfigFile(config)
    if isinstance(config, str | os.PathLike):
        return _core.ConfigFile.read(Path(config))
    raise TypeError(f"a config is a path, JSON text or a TuneResult, not {type(config).__name__}")


def machine(target: str, threads: int | None) -> _core.Machine:
    result = _core.parse_machine(target)
    if threads is not None:
        result.threads = threads
    return result


def arrays(tensors: Mapping[str, ArrayLike], types: Mapping[str, str]) -> dict[str, NDArray[Any]]:
    """Copies only what is not row-major already. Never converts, since that would hide a copy in each run.

    `types` has the element type of each of the model's inputs.
    """
    result = {}
    for name, tensor in tensors.items():
        array = np.asarray(tensor, order="C")
        if array.dtype not in DTYPES:
            if name not in types:
                raise InputError(f'input "{name}" is {array.dtype}; the model takes {dict(types)}')
            raise InputError(
                f'input "{name}" is {array.dtype}; convert it to {types[name]}, as the model needs'
            )
        result[name] = array if array.flags.aligned else array.copy()
    return result
