"""Runs a model, with the interface of ONNX Runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike, NDArray

from graph_tune import _core
from graph_tune._arguments import ConfigLike, ModelLike, arrays, config_file, model_source
from graph_tune.errors import InputError, warn

CPU_PROVIDER = "CPUExecutionProvider"


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the model declares it."""

    name: str
    type: str
    """As ONNX spells it: "tensor(float)"."""
    shape: list[int | str | None]
    """An open dimension is its name, or None."""


def _node_arg(name: str, element_type: str, shape: list[int | str] | None) -> NodeArg:
    element_type = {"float32": "float", "float64": "double"}.get(element_type, element_type)
    return NodeArg(name, f"tensor({element_type})", [None if d == "" else d for d in shape or []])


class InferenceSession:
    """A model, compiled for this machine. Threads may share it, and run side by side.

    Args:
        model: a path, the bytes of an ONNX file, or an onnx.ModelProto.
        config: a config's path or text, a TuneResult, or a list of them for several shapes. Other shapes
            borrow from the nearest. Without one, schedules are chosen by estimate.
        threads: by default the first config's count, or else the physical cores.
        cache_size: how many compiled forms are kept. One form usually serves all shapes.
        winograd: without it, rounding is tightest, and a config that uses Winograd is refused.
        providers: accepted so that a call of ONNX Runtime's fits; the model always runs on the CPU.
    """

    def __init__(
        self,
        model: ModelLike,
        config: ConfigLike | Sequence[ConfigLike] | None = None,
        *,
        threads: int | None = None,
        cache_size: int = 8,
        winograd: bool = True,
        providers: Sequence[object] | None = None,
    ) -> None:
        if any(provider != CPU_PROVIDER for provider in providers or ()):
            warn(f"graph_tune runs on the CPU, and ignores providers={providers}")
        if config is None:
            config = []
        elif isinstance(config, str) or not isinstance(config, Sequence):
            config = [config]
        files = [config_file(entry) for entry in config]
        source = model_source(model)
        self._network = _core.DynamicNetwork.load(source, files, threads or 0, cache_size, winograd)
        self._input_types = {name: element_type for name, element_type, _ in self._network.inputs()}
        self._output_numbers = {output.name: i for i, output in enumerate(self.get_outputs())}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: None = None,
    ) -> list[NDArray[Any]]:
        """Returns new arrays of the named outputs, or of all."""
        if run_options is not None:
            raise InputError("there are no run options; pass None")
        for name in output_names or ():
            if name not in self._output_numbers:
                raise InputError(f'the model has no output "{name}"; it gives {list(self._output_numbers)}')
        outputs = self._network.run(arrays(input_feed, self._input_types))
        return [outputs[self._output_numbers[name]] for name in output_names] if output_names else outputs

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(*declared) for declared in self._network.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(*declared) for declared in self._network.outputs()]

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
