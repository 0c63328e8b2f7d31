"""Runs a model, with the interface of ONNX Runtime."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graph_tune import _core
from graph_tune._arguments import ConfigLike, ModelLike, PathLike, arrays, config_file, model_source
from graph_tune.errors import InputError, warn

CPU_PROVIDER = "CPUExecutionProvider"


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the model declares it."""

    name: str
    type: str
    """As ONNX spells it: "tensor(float)"."""
    shape: list[int | str | None] | None
    """An open dimension is its name, or None. The whole is None where the model declares no rank."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@runtime_checkable
class SessionOptions(Protocol):
    """An onnxruntime.SessionOptions."""

    intra_op_num_threads: int


def _node_arg(name: str, element_type: str, shape: list[int | str] | None) -> NodeArg:
    element_type = {"float32": "float", "float64": "double"}.get(element_type, element_type)
    extents = None if shape is None else [None if d == "" else d for d in shape]
    return NodeArg(name, f"tensor({element_type})", extents)


def _from_list(name: str, values: object, element_type: str) -> NDArray[Any]:
    """A list has no element type, so it takes the model's."""
    try:
        array = np.asarray(values)
        if array.size > 0 and array.dtype.kind == "f" and np.dtype(element_type).kind != "f":
            raise ValueError("it holds floats")
        return np.asarray(values, element_type)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f'input "{name}" is no array of {element_type}: {error}') from error


class InferenceSession:
    """A model, compiled for this machine. Threads may share it, and run side by side.

    Args:
        model: a path, the bytes of an ONNX file, or an onnx.ModelProto.
        config: a config's path or text, a TuneResult, or a list of them for several shapes. Other shapes
            borrow from the nearest. Without one, schedules are chosen by estimate. Of a recording's folder
            it takes the config of its own model, if there is one.
        threads: by default the first config's count, or else the physical cores.
        cache_size: how many compiled forms are kept. One form usually serves all shapes.
        winograd: without it, rounding is tightest, and a config that uses Winograd is refused.
        record: a folder to record the requests in, for `graph_tune FOLDER`.
        padding: the name of a mask, such as "attention_mask". Nobody reads the outputs where it is 0, so they
            are zeros there, and those tokens are not computed.
        providers, provider_options: accepted so that a call of ONNX Runtime's fits; it runs on the CPU.
        path_or_bytes: ONNX Runtime's name for `model`.
        sess_options: an onnxruntime.SessionOptions, for its thread count. It may take the place of `config`.
    """

    def __init__(
        self,
        model: ModelLike | None = None,
        config: ConfigLike | Sequence[ConfigLike] | SessionOptions | None = None,
        providers: Sequence[object] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        *,
        threads: int | None = None,
        cache_size: int = 8,
        winograd: bool = True,
        record: PathLike | None = None,
        padding: str | None = None,
        path_or_bytes: ModelLike | None = None,
        sess_options: SessionOptions | None = None,
    ) -> None:
        if model is not None and path_or_bytes is not None:
            raise TypeError("give the model once, as `model` or as `path_or_bytes`")
        model = path_or_bytes if model is None else model
        if model is None:
            raise TypeError("a session needs a model")
        if isinstance(config, SessionOptions):
            config, sess_options = None, config
        if threads is None and sess_options is not None:
            threads = sess_options.intra_op_num_threads
        if any((p[0] if isinstance(p, tuple) else p) != CPU_PROVIDER for p in providers or ()):
            warn(f"graph_tune runs on the CPU, and ignores providers={providers}")
        folder = os.fspath(config) if isinstance(config, str | os.PathLike) and os.path.isdir(config) else ""
        if config is None or folder:
            config = []
        elif isinstance(config, str) or not isinstance(config, Sequence):
            config = [config]
        files = [config_file(entry) for entry in config]
        source = model_source(model)
        self._network = _core.DynamicNetwork.load(
            source, files, threads or 0, cache_size, winograd, os.fspath(record or ""), folder, padding or ""
        )
        self._input_types = {name: element_type for name, element_type, _ in self._network.inputs()}
        self._output_numbers = {output.name: i for i, output in enumerate(self.get_outputs())}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: object = None,
    ) -> list[NDArray[Any]]:
        """Returns new arrays of the named outputs, or of all. `run_options` has no effect."""
        for name in output_names or ():
            if name not in self._output_numbers:
                raise InputError(f'the model has no output "{name}"; it gives {list(self._output_numbers)}')
        feed = dict(input_feed)
        for name, element_type in self._input_types.items():
            if isinstance(feed.get(name), list | tuple):
                feed[name] = _from_list(name, feed[name], element_type)
        outputs = self._network.run(arrays(feed, self._input_types))
        return [outputs[self._output_numbers[name]] for name in output_names] if output_names else outputs

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(*declared) for declared in self._network.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(*declared) for declared in self._network.outputs()]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self._network.metadata())

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    @property
    def cached_shapes(self) -> list[dict[str, list[int]]]:
        """The input shapes of each compiled form, the latest first, with -1 where it takes any extent."""
        return self._network.cached_shapes()

    @property
    def weights_bytes(self) -> int:
        """The packed weights of all forms, with what they share counted once."""
        return self._network.weights_bytes()
