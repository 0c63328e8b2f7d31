"""Standalone libraries, as `graph_tune compile` writes them."""

from pathlib import Path

from graph_tune import _core
from graph_tune._arguments import (
    Build,
    ConfigLike,
    Dims,
    ModelLike,
    PathLike,
    Shapes,
    config_file,
    load_model,
    machine,
)


def compile_library(
    model: ModelLike,
    config: ConfigLike | None = None,
    *,
    output: PathLike,
    name: str = "",
    threads: int | None = None,
    target: str = "",
    input_shapes: Shapes | None = None,
    dims: Dims | None = None,
    winograd: bool = True,
    compiler: str = "",
    build: Build | None = None,
) -> Path:
    """Writes the library `output`, and beside it a C header, whose path it returns.

    `build` is a command, or build(object_path, library_path), which makes the library from one object file.
    """
    file = _core.ConfigFile("") if config is None else config_file(config)
    loaded = load_model(model, input_shapes, dims, [file.input_shapes()])
    cpu = machine(target, threads)
    return _core.compile_library(loaded, Path(output), file, cpu, name, compiler, build, winograd)
