"""The extension that python/bindings/ makes."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

from graph_tune._arguments import Build, Shapes
from graph_tune.tuning import Runner

_Declared: TypeAlias = tuple[str, str, list[int | str] | None]

version: str

class Machine:
    threads: int

def parse_machine(target: str, /) -> Machine: ...
def describe_machine() -> str: ...

class ConfigFile:
    def __init__(self, text: str, /) -> None: ...
    @staticmethod
    def read(path: Path, /) -> ConfigFile: ...
    def input_shapes(self) -> dict[str, list[int]]: ...

class Model:
    @staticmethod
    def load(
        source: bytes | Path,
        input_shapes: Shapes,
        dims: Mapping[str, int],
        given_shapes: Shapes,
        ranges: Mapping[str, tuple[int, int]],
        samples: Sequence[Shapes],
        requests: Sequence[Shapes],
        padding: str,
        /,
    ) -> Model: ...
    def input_shapes(self) -> dict[str, list[int]]: ...
    def input_types(self) -> dict[str, str]: ...

class DynamicNetwork:
    @staticmethod
    def load(
        source: bytes | Path,
        configs: Sequence[ConfigFile],
        threads: int,
        cache_size: int,
        winograd: bool,
        record: str,
        config_folder: str,
        padding: str,
        /,
    ) -> DynamicNetwork: ...
    def inputs(self) -> list[_Declared]: ...
    def outputs(self) -> list[_Declared]: ...
    def metadata(self) -> tuple[str, str, str, str, str, int, dict[str, str]]: ...
    def run(self, inputs: Mapping[str, NDArray[Any]], /) -> list[NDArray[Any]]: ...
    def cached_shapes(self) -> list[dict[str, list[int]]]: ...
    def weights_bytes(self) -> int: ...

def compile_library(
    model: Model,
    library: Path,
    config: ConfigFile,
    machine: Machine,
    name: str,
    compiler: str,
    build: Build | None,
    winograd: bool,
) -> Path: ...

class Record:
    """One fact that tuning has learned. str() gives its line of JSON."""

    @staticmethod
    def from_string(line: str, /) -> Record: ...
    @property
    def kind(self) -> Literal["timing", "failure", "search", "race", "step", "reset", "probe", "layer"]: ...
    @property
    def computation(self) -> str: ...
    @property
    def layouts(self) -> str: ...
    @property
    def schedule(self) -> str: ...
    @property
    def target(self) -> str: ...
    @property
    def threads(self) -> int: ...
    @property
    def ns(self) -> int: ...
    @property
    def checked(self) -> bool: ...
    @property
    def disturbed(self) -> bool: ...
    @property
    def failure(self) -> str | None: ...
    @property
    def detail(self) -> str: ...

class Records:
    def __init__(self) -> None: ...
    @staticmethod
    def open(path: Path, /) -> Records: ...
    @staticmethod
    def read(path: Path, /) -> Records: ...
    def append(self, record: Record, /) -> None: ...
    def all(self) -> list[Record]: ...
    def best(self) -> list[Record]: ...
    def merge(self, other: Records, /) -> int: ...

class LocalRunner:
    """Builds and times jobs in a process on this machine, which lives as long as the runner."""

    def __init__(self, build: Build | None = None, parallel: int = 0) -> None: ...
    @property
    def machine(self) -> str: ...
    def run(self, jobs: list[str]) -> list[str]: ...

class TuneOptions:
    machine: Machine
    budget_s: float | None
    trials: int | None
    early_stopping: int | None
    strategy: str
    seed: int
    winograd: bool
    remeasure: bool
    timeout_s: float
    parallel: int
    solver: str
    desired_layout: str
    pins: dict[str, str]
    library: str
    config_path: str
    max_error: float | None
    kl_divergence: bool
    max_memory: int | None
    def __init__(self) -> None: ...

def tune(
    model: Model,
    records: Records,
    options: TuneOptions,
    inputs: Mapping[str, NDArray[Any]],
    build: Build | None,
    runner: Runner | None,
    progress: Callable[[dict[str, Any]], object] | None,
    calibration: Sequence[Mapping[str, NDArray[Any]]],
    metric: Callable[..., float] | None,
) -> dict[str, Any]: ...
def run_command_line(
    words: Sequence[bytes], connect: Callable[[str, str, int, Callable[[], bool]], Runner], /
) -> int: ...
