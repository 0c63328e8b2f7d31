import ctypes
import json
import os
import pickle
import signal
import subprocess
from itertools import count

import graph_tune
import pytest
from graph_tune import InferenceSession, InputError, Record, Records, tune
from models import assert_right, convnet, image


def link(object_path, library_path):
    subprocess.run(["cc", "-shared", object_path, "-o", library_path], check=True)


def test_tuning_writes_records_and_a_config_and_a_second_call_measures_nothing(model_path, tmp_path):
    phases = set()
    options = {"output": tmp_path / "best.json", "trials": 4, "threads": 1}
    first = tune(model_path, tmp_path / "records", progress=lambda now: phases.add(now.phase), **options)
    assert (first.trials, first.failures, first.threads) == (4, 0, 1)
    assert {"measuring", "checking"} <= phases
    assert json.loads((tmp_path / "best.json").read_text()) == json.loads(first.config)
    assert_right(InferenceSession(model_path, tmp_path / "best.json"), convnet(), image())

    if not first.disturbed:
        second = tune(convnet(), tmp_path / "records", **options)
        assert (second.trials, second.config) == (0, first.config)
    assert tune(convnet(), tmp_path / "records", remeasure=True, **options).trials == 4


def test_a_busy_machine_is_noticed_and_its_timings_are_taken_again():
    records = Records()
    hogs = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(4 * os.cpu_count())]
    try:
        assert tune(convnet(), records, trials=2, threads=1).disturbed
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    assert any(record.disturbed for record in records)
    assert tune(convnet(), records, trials=2, threads=1).trials == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": -1}, "budget"),
        ({"solver": "guess"}, "guess"),
        ({"tuner": "luck"}, "luck"),
        ({"threads": -1}, "threads"),
        ({"target": "cuda"}, "cuda"),
        ({"dims": {"width": 3}}, "width"),
        ({"build": "cc"}, "obj"),
        ({"build": link, "runner": graph_tune.LocalRunner()}, "give `build`"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        tune(convnet(), **options)


def test_records_survive_as_text_however_it_was_saved(tuned):
    _, records = tuned
    text = records.to_string()
    assert {record.kind for record in records} >= {"timing", "search"}
    for saved in (text, "\ufeff" + text.replace("\n", "\r\n"), text.replace("\n", " \n\n").rstrip()):
        assert list(Records.from_string(saved)) == list(records)
    best = records.best()[0]
    assert best.checked and best.ns > 0 and best.failure is None
    assert Record.from_string(str(best)) == best == pickle.loads(pickle.dumps(best))


def test_a_bad_line_of_records_is_named_by_its_number(tuned):
    with pytest.raises(InputError, match="line 2"):
        Records.from_string(f"{tuned[1].best()[0]}\nnonsense\n")


def test_merging_appends_only_what_is_missing_and_reading_never_writes(tuned, tmp_path):
    file = Records(tmp_path / "records")
    assert file.merge(tuned[1]) == len(set(tuned[1]))
    assert file.merge(tuned[1]) == file.merge(file) == 0
    Records.read(tmp_path / "records").append(file.best()[0])
    assert (tmp_path / "records").read_text() == file.to_string()


def test_candidates_are_linked_by_a_python_callable():
    linked = []
    result = tune(convnet(), trials=2, threads=1, build=lambda *paths: linked.append(link(*paths)))
    assert linked
    assert (result.trials, result.failures) == (2, 0)


def test_an_exception_from_the_build_function_fails_its_candidate_alone():
    def refuse(object_path, library_path):
        raise OSError("no linker today")

    records = Records()
    with pytest.warns(graph_tune.GraphTuneWarning, match="no linker today"):
        result = tune(convnet(), records, trials=2, threads=1, build=refuse)
    assert [record.failure for record in records if record.kind == "failure"] == ["build"] * 2
    assert_right(InferenceSession(convnet(), result), convnet(), image())


def test_a_build_command_that_hangs_fails_after_the_timeout():
    with pytest.warns(graph_tune.GraphTuneWarning, match="the build failed"):
        result = tune(convnet(), trials=1, threads=1, timeout=0.2, build="sh -c 'exec sleep 600' {obj} {lib}")
    assert result.failures == 1


def test_ctrl_c_ends_the_tuning_and_keeps_the_records(model_path, tmp_path):
    def press_ctrl_c(*_):
        if Records.read(tmp_path / "records").best():
            raise KeyboardInterrupt

    # The timer's signal arrives while C++ is at work, and only Python's own handling of it can raise.
    previous = signal.signal(signal.SIGALRM, press_ctrl_c)
    records = Records(tmp_path / "records")
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            try:
                tune(model_path, records, budget=600, threads=1, output=tmp_path / "best.json")
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert Records.read(tmp_path / "records").best()
    assert not (tmp_path / "best.json").exists()


@pytest.mark.parametrize(
    ("callback", "error"), [("progress", KeyError), ("progress", SystemExit), ("build", KeyboardInterrupt)]
)
def test_what_a_callback_raises_reaches_the_caller(callback, error):
    def fail(*_):
        raise error("mine")

    with pytest.raises(error, match="mine"):
        tune(convnet(), trials=2, threads=1, **{callback: fail})


def test_a_runner_of_ones_own_gets_the_jobs_and_may_lose_some():
    class Careless:
        local = graph_tune.LocalRunner()
        machine = local.machine
        turns = count()

        def run(self, jobs):
            return [records if next(self.turns) > 0 else "" for records in self.local.run(jobs)]

    records = Records()
    with pytest.warns(graph_tune.GraphTuneWarning, match="lost"):
        tune(convnet(), records, trials=8, threads=1, runner=Careless())
    assert {record.failure for record in records} == {None, "lost"}
    assert records.best()


def test_a_library_is_built_by_a_python_callable(tuned, tmp_path):
    def build(object_path, library_path):
        (tmp_path / "was called").touch()
        link(object_path, library_path)

    header = graph_tune.compile_library(
        convnet("batch"), tuned[0], output=tmp_path / "libnet.so", build=build
    )
    assert (tmp_path / "was called").exists()
    assert "net_create" in header.read_text()
    assert ctypes.CDLL(str(tmp_path / "libnet.so")).net_create
