"""Measures candidates on the workers of a Dask scheduler."""

import json
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from graph_tune import _core, _worker
from graph_tune._arguments import Build
from graph_tune.errors import ClusterError, GraphTuneError, warn

if TYPE_CHECKING:
    from distributed import Client, Future
    from typing_extensions import Self

POLL_S = 0.01
ROLL_CALL_S = 0.5
# A job that has outlived this many workers may be what ends them.
ATTEMPTS = 3


def _connect(address: str, timeout: float) -> "Client":
    try:
        from distributed import Client
    except ImportError as error:
        raise ClusterError("a scheduler needs Dask: pip install 'graph_tune[distributed]'") from error
    if not address.strip():  # Dask would start a cluster of its own
        raise ClusterError("the scheduler's address is empty; give one such as tcp://host:8786")
    # In two steps, because a client that failed while it connected would wait minutes in its destructor.
    client = Client.__new__(Client)
    try:
        Client.__init__(client, address, timeout=timeout, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ClusterError(f"cannot connect to the scheduler {address}: {error}") from error
    finally:
        if getattr(client, "status", None) != "running":
            client.status = "closed"
    return client


def _name_of(kind: _worker.Kind) -> str:
    machine = json.loads(kind.machine)
    return f"{machine['host']['cpu']} with {machine['threads']} cores and graph_tune {kind.version}"


def _result_of(future: "Future[Any]", address: str) -> list[str] | None:
    """Of a future that is done; None if its worker died."""
    from distributed import KilledWorker

    try:
        failure = future.exception(timeout=ROLL_CALL_S)
        if isinstance(failure, KilledWorker):
            return None
        if isinstance(failure, OSError | MemoryError):
            raise ClusterError(f"the worker {address} cannot measure: {failure!r}") from failure
        records: list[str] | None = future.result(timeout=ROLL_CALL_S)
    except CancelledError as error:
        raise ClusterError(
            f"the batch on {address} was cancelled, by a client or by a restart of the cluster; "
            "tune again to go on from the records"
        ) from error
    return records


class DaskRunner:
    """A Runner for tune(). Its target is the CPU that most workers have; it leaves the others out.

    Args:
        scheduler: an address, or a distributed.Client, which close() then leaves open.
        build: as for tune(), but run on the workers.
        parallel: likewise.
        timeout: seconds to wait for the scheduler, and for a worker whenever there is none.
        cancelled: asked while waiting; once it is true, KeyboardInterrupt is raised.
    """

    def __init__(
        self,
        scheduler: "str | Client",
        *,
        build: Build | None = None,
        parallel: int = 0,
        timeout: float = 30,
        cancelled: Callable[[], bool] | None = None,
    ) -> None:
        self._owns_client = isinstance(scheduler, str)
        self._client = _connect(scheduler, timeout) if isinstance(scheduler, str) else scheduler
        self._timeout = timeout
        self._cancelled = cancelled
        self._identity = uuid.uuid4().hex
        self._kinds: dict[str, _worker.Kind | str] = {}  # by address: a kind, or why it cannot measure
        self._left_out: set[str] = set()
        try:
            with self._scheduler_errors():
                workers = self._await_workers(lambda kind: kind.version == _core.version)
            kind = Counter(workers.values()).most_common(1)[0][0]
            self._setup = _worker.Setup(self._identity, kind, build, parallel)
        except BaseException:
            self.close()
            raise

    @property
    def machine(self) -> str:
        return self._setup.kind.machine

    def run(self, jobs: list[str]) -> list[str]:
        """Deals the jobs out, a batch to each worker, and then those of any batch that was lost."""
        results: dict[int, str] = {}
        with self._scheduler_errors():
            for _ in range(ATTEMPTS):
                if left := [number for number in range(len(jobs)) if number not in results]:
                    results.update(self._deal(jobs, left))
        return [results.get(number, "") for number in range(len(jobs))]

    def close(self) -> None:
        """Frees what the workers hold for this runner."""
        with suppress(OSError):
            if self._client.status == "running":
                self._client.run(_worker.release, self._identity, on_error="ignore")
        if self._owns_client:
            self._client.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _scheduler_errors(self) -> Iterator[None]:
        try:
            yield
        except GraphTuneError:
            raise
        except Exception as error:
            if not isinstance(error, OSError) and self._client.status == "running":
                raise
            raise ClusterError(f"the connection to the scheduler broke: {error}") from error

    def _pause(self, seconds: float) -> None:
        if self._cancelled is not None and self._cancelled():
            raise KeyboardInterrupt
        if self._client.status != "running":
            raise ConnectionError(f"the client is {self._client.status}")
        time.sleep(seconds)

    def _roll_call(self) -> None:
        present = self._client.nthreads()
        self._kinds = {address: kind for address, kind in self._kinds.items() if address in present}
        if new := [address for address in present if address not in self._kinds]:
            for address, answer in self._client.run(_worker.describe, workers=new, on_error="return").items():
                if not isinstance(answer, OSError):  # else it is on its way out, or gets asked again
                    self._kinds[address] = answer if isinstance(answer, _worker.Kind) else repr(answer)

    def _await_workers(self, suits: Callable[[_worker.Kind], bool]) -> dict[str, _worker.Kind]:
        deadline = time.monotonic() + self._timeout
        while True:
            self._roll_call()
            workers = {}
            for address, kind in sorted(self._kinds.items()):
                if isinstance(kind, _worker.Kind) and suits(kind):
                    workers[address] = kind
                elif address not in self._left_out:
                    self._left_out.add(address)
                    why = kind if isinstance(kind, str) else f"it is of another kind, {_name_of(kind)}"
                    warn(f"the worker {address} is left out: {why}")
            if workers:
                return workers
            if time.monotonic() >= deadline:
                raise ClusterError(
                    f"the scheduler has had no worker that can measure for {self._timeout:g} s; start some "
                    f"with `dask worker`, on one kind of CPU and with graph_tune {_core.version}"
                )
            self._pause(ROLL_CALL_S)

    def _deal(self, jobs: list[str], numbers: list[int]) -> dict[int, str]:
        workers = list(self._await_workers(self._setup.kind.__eq__))[: len(numbers)]
        batches = {address: numbers[i :: len(workers)] for i, address in enumerate(workers)}
        futures = {
            address: self._client.submit(
                _worker.measure,
                self._setup,
                [jobs[number] for number in batch],
                workers=[address],
                pure=False,
            )
            for address, batch in batches.items()
        }
        results: dict[int, str] = {}
        try:
            for address, records in self._collect(futures):
                if records is None:
                    self._kinds.pop(address, None)
                    warn(f"the worker {address} was lost; its batch goes to the others")
                else:
                    results.update(zip(batches[address], records, strict=True))
        finally:
            for future in futures.values():
                future.release()
        return results

    def _collect(self, futures: dict[str, "Future[Any]"]) -> Iterator[tuple[str, list[str] | None]]:
        """Each worker's results as they come, or None if it is gone: Dask would wait for its return."""
        from distributed import TimeoutError  # not the built-in one before Python 3.11

        waiting = dict(futures)
        next_roll_call = time.monotonic() + ROLL_CALL_S
        while waiting:
            self._pause(POLL_S)
            if time.monotonic() >= next_roll_call:
                self._roll_call()
                next_roll_call = time.monotonic() + ROLL_CALL_S
            for address, future in list(waiting.items()):
                records = None
                if address in self._kinds:
                    if not future.done():
                        continue
                    try:
                        records = _result_of(future, address)
                    except TimeoutError:  # it may have died with the results
                        continue
                del waiting[address]
                yield address, records
