"""The exceptions and warnings of the package. The extension looks them up here by name."""

import inspect
import warnings


class GraphTuneError(Exception):
    """The base of the others."""


class InputError(GraphTuneError, ValueError):
    """A bad argument or file. The message names it."""


class BuildError(InputError):
    """A build command failed. The message holds what it printed."""


class UnsupportedError(GraphTuneError):
    """A valid model needs something that graph_tune lacks. The message names all of it."""


class MachineError(GraphTuneError, RuntimeError):
    """This machine denies what the work needs, such as memory, or the right to run generated code."""


class ClusterError(GraphTuneError):
    """The scheduler is out of reach, or has no worker that can measure."""


class GraphTuneWarning(UserWarning):
    """What the command line would print on standard error."""


def warn(message: str) -> None:
    """Warns at the line that called into the package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, GraphTuneWarning, stacklevel=level)
