"""What tuning has measured, in memory or in a file, and as text."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from graph_tune import _core
from graph_tune._arguments import PathLike
from graph_tune._core import Record
from graph_tune.errors import InputError

if TYPE_CHECKING:
    from typing_extensions import Self


class Records:
    """An append-only list of records. With a path, that file, which is made if it is missing."""

    def __init__(self, path: PathLike | None = None) -> None:
        self._records = _core.Records() if path is None else _core.Records.open(Path(path))
        self._lock = threading.RLock()

    @classmethod
    def read(cls, path: PathLike) -> "Self":
        """The records of a file that is never written: new ones stay in memory."""
        records = cls()
        records._records = _core.Records.read(Path(path))
        return records

    @classmethod
    def from_string(cls, text: str) -> "Self":
        """The inverse of to_string()."""
        records = cls()
        # Not splitlines(), which also ends a line at characters that a JSON string may hold.
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        for number, line in enumerate(lines, start=1):
            try:
                if content := line.strip("\ufeff \t"):
                    records.append(Record.from_string(content))
            except InputError as error:
                raise InputError(f"line {number}: {error}") from None
        return records

    def to_string(self) -> str:
        """A line for each record, as in a records file."""
        return "".join(f"{record}\n" for record in self)

    def __iter__(self) -> Iterator[Record]:
        with self._held() as records:
            return iter(records.all())

    def append(self, record: Record) -> None:
        with self._held() as records:
            records.append(record)

    def best(self) -> list[Record]:
        """The fastest checked timing of each computation, layouts, target and thread count."""
        with self._held() as records:
            return records.best()

    def merge(self, other: "Records") -> int:
        """Appends those of `other` that are missing here, and returns their number."""
        copy = _core.Records()  # so that only one lock is held at a time
        for record in other:
            copy.append(record)
        with self._held() as records:
            return records.merge(copy)

    @contextmanager
    def _held(self) -> Iterator[_core.Records]:
        """The extension works on them without the GIL, so other threads must wait."""
        with self._lock:
            yield self._records
