"""Against a real scheduler and worker processes, all of which listen on 127.0.0.1 alone."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from distributed import Client
from graph_tune import ClusterError, DaskRunner, GraphTuneWarning, InferenceSession, Records, tune
from models import assert_right, convnet, encoder, image, tokens

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
PATIENCE_S = 300


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Cluster:
    def __init__(self, folder, cleanup):
        self.folder, self.cleanup, self.workers = folder, cleanup, []
        self.file = folder / "scheduler.json"
        self.scheduler = self.start("dask_scheduler", "--port", "0")
        wait_until(lambda: self.file.exists() and self.file.read_text().rstrip().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]
        self.client = cleanup.enter_context(Client(self.address, timeout=PATIENCE_S, set_as_default=False))

    def start(self, program, *flags):
        words = [sys.executable, "-m", f"distributed.cli.{program}", "--scheduler-file", self.file, *LOCAL]
        process = self.cleanup.enter_context(subprocess.Popen([*words, *flags], cwd=self.folder))
        self.cleanup.callback(process.kill)
        return process

    def scale_to(self, count):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) > count:
            self.workers.pop().kill()
        while len(self.workers) < count:
            self.workers.append(self.start("dask_worker", "--no-nanny", "--nthreads", "2"))
        wait_until(lambda: len(self.client.nthreads()) == count)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as cleanup:
        yield Cluster(tmp_path_factory.mktemp("cluster"), cleanup)


class Tap:
    """Notes what passes through a runner."""

    def __init__(self, runner):
        self.runner, self.machine, self.jobs, self.results = runner, runner.machine, [], []

    def run(self, jobs):
        self.jobs += jobs
        self.results += self.runner.run(jobs)
        return self.results[-len(jobs) :]


def test_a_scheduler_without_workers_is_an_error(cluster):
    cluster.scale_to(0)
    with pytest.raises(ClusterError, match="no worker"):
        DaskRunner(cluster.client, timeout=0)


def test_workers_of_one_machine_take_turns_and_get_no_weights(cluster, tmp_path):
    def build_alone(object_path, library_path):
        (tmp_path / f"{os.getpid()}.pid").touch()
        with open(tmp_path / "turn", "w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
            subprocess.run(["cc", "-shared", object_path, "-o", library_path], check=True)
            time.sleep(0.1)

    cluster.scale_to(2)
    with DaskRunner(cluster.client, build=build_alone, parallel=1) as runner:
        tap = Tap(runner)
        result = tune(encoder(), inputs=tokens(1, 8), trials=6, threads=1, runner=tap)
    assert (result.trials, result.failures) == (6, 0)
    assert {int(path.stem) for path in tmp_path.glob("*.pid")} == {worker.pid for worker in cluster.workers}
    assert max(map(len, tap.jobs)) < encoder().ByteSize() / 10


def test_a_worker_that_is_killed_in_mid_run_costs_no_record(cluster, tmp_path):
    cluster.scale_to(2)
    victim = cluster.workers[1].pid

    def build_or_die(object_path, library_path):
        if os.getpid() == victim:
            os.kill(victim, signal.SIGKILL)
        subprocess.run(["cc", "-shared", object_path, "-o", library_path], check=True)

    with DaskRunner(cluster.address, build=build_or_die) as runner:
        tap = Tap(runner)
        with pytest.warns(GraphTuneWarning, match="was lost"):
            result = tune(convnet(), tmp_path / "records", trials=12, threads=1, runner=tap)

    assert cluster.workers[1].wait() == -signal.SIGKILL
    assert (result.trials, result.failures) == (12, 0)
    assert all(tap.results)
    assert set(Records.from_string("\n".join(tap.results))) <= set(Records.read(tmp_path / "records"))
    assert result.measured_steps > 0
    assert_right(InferenceSession(convnet(), result), convnet(), image())


def test_the_workers_cpu_is_the_target_and_another_kind_is_left_out(cluster):
    def pose_as_a_server():
        from graph_tune import _worker

        real = _worker.describe()
        machine = json.dumps(json.loads(real.machine) | {"threads": 97})
        _worker.real_describe, _worker.describe = (
            _worker.describe,
            lambda: _worker.Kind(machine, real.version),
        )

    def stop_posing():
        from graph_tune import _worker

        _worker.describe = _worker.real_describe

    cluster.scale_to(1)
    server = list(cluster.client.nthreads())
    cluster.client.run(pose_as_a_server, workers=server)
    try:
        with DaskRunner(cluster.client) as runner:
            assert json.loads(tune(convnet(), budget=0, runner=runner).config)["threads"] == 97
            cluster.scale_to(2)
            with pytest.warns(GraphTuneWarning, match="another kind"):
                tune(convnet(), trials=4, threads=1, runner=runner)
            busy = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
            assert [address for address, count in busy.items() if count > 0] == server
    finally:
        cluster.client.run(stop_posing, workers=server)


def command(cluster, model_path, *flags):
    words = [sys.executable, "-m", "graph_tune", model_path, "--scheduler", cluster.address, "--threads", "1"]
    return subprocess.Popen([*words, *flags], cwd=model_path.parent, stdout=subprocess.PIPE, text=True)


def test_the_command_measures_on_the_workers(cluster, model_path):
    def batches():
        return sum(cluster.client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    cluster.scale_to(2)
    before = batches()
    with command(cluster, model_path, "--trials", "4", "--json") as process:
        assert json.loads(process.communicate()[0])["trials"] == 4
    assert process.returncode == 0
    assert batches() > before
    assert_right(InferenceSession(model_path, model_path.with_suffix(".best.json")), convnet(), image())


def test_ctrl_c_ends_a_command_that_waits_for_a_batch(cluster, model_path, tmp_path):
    cluster.scale_to(2)
    (tmp_path / "hold").touch()
    script = f"touch {tmp_path}/started; while [ -e {tmp_path}/hold ]; do sleep 0.1; done"
    with command(cluster, model_path, "--build-cmd", f"sh -c '{script}' {{obj}} {{lib}}") as process:
        try:
            wait_until((tmp_path / "started").exists)
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE_S) == 130
        finally:
            process.kill()
            (tmp_path / "hold").unlink()


# The last, since it ends the cluster.
def test_an_os_error_of_a_worker_is_reported_as_its_own(cluster):
    def break_lock():
        import tempfile

        tempfile.tempdir = "/no/such/folder"

    cluster.scale_to(1)
    with DaskRunner(cluster.client) as runner:
        cluster.client.run(break_lock)
        with pytest.raises(ClusterError, match=r"the worker .* cannot measure: FileNotFoundError"):
            tune(convnet(), trials=2, runner=runner)
    cluster.scale_to(0)


def test_a_cancelled_batch_is_an_error_that_says_so(cluster, monkeypatch):
    submit = cluster.client.submit

    def submit_and_cancel(*arguments, **options):
        future = submit(*arguments, **options)
        future.cancel()
        return future

    cluster.scale_to(1)
    monkeypatch.setattr(cluster.client, "submit", submit_and_cancel)
    with DaskRunner(cluster.client) as runner, pytest.raises(ClusterError, match="cancelled"):
        tune(convnet(), trials=2, runner=runner)


def test_the_loss_of_the_scheduler_is_an_error(cluster):
    scheduler = cluster.scheduler.pid

    def end_the_scheduler(*_):
        os.kill(scheduler, signal.SIGKILL)

    cluster.scale_to(2)
    cluster.client.close()
    with DaskRunner(cluster.address, build=end_the_scheduler) as runner, pytest.raises(ClusterError):
        tune(convnet(), trials=4, threads=1, runner=runner)
