"""Targets and files that misbehave, and runs that are stopped."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from user_files import user_file

from rlparity.host.errors import WorkerFailed
from rlparity.host.runs.results import read_result
from rlparity.host.upstreams.environments import file_environment
from rlparity.host.workers.process import Worker
from rlparity.model.requests import CheckTarget, ListTargets, Plan


def errors_by_target():
    run = read_result(Path("reports/latest/result.json"))
    errors = {each.target: each.reason for each in run.results if each.outcome == "error"}
    return run, {each.id.partition("/")[2]: errors.get(each.id) for each in run.targets}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_targets_that_misbehave_are_errors_and_the_others_still_run(cli, write):
    write("neighbour.py", "NOISE = 'noise'")
    write("own.py", user_file("misbehaving.py"))
    done = cli("check", "own.py", "--cases", 0, "--jobs", 1, "--exit-zero")
    run, errors = errors_by_target()
    assert (done.code, run.complete) == (3, False)
    assert [name for name, error in errors.items() if error is None] == ["prints"]
    assert "absent" in errors["raises"]
    assert "signal 9" in errors["killed"]
    assert "noise" not in done.out + done.err
    assert "noise" in Path("reports/latest/logs/own.py.log").read_text()


def test_a_hang_ends_at_the_time_limit_and_the_worker_starts_again(write):
    with Worker(file_environment(write("own.py", user_file("hanging.py")))) as worker:
        worker.ask(ListTargets())
        worker.timeout = 2
        with pytest.raises(WorkerFailed, match="time limit of 2 s"):
            worker.ask(CheckTarget(target="own/hangs", plan=Plan(seed=0, recipes=[])))
        worker.timeout = 120
        assert worker.ask(ListTargets()).targets[-1].id == "own/hangs"


def test_a_temporary_folder_that_an_import_makes_goes_with_the_worker(write):
    making = "import pathlib, tempfile\npathlib.Path('made').write_text(tempfile.mkdtemp())\n"
    with Worker(file_environment(write("own.py", user_file("hanging.py") + making))) as worker:
        worker.ask(ListTargets())
        made = Path(Path("made").read_text())
        assert made.is_dir()
    assert not made.exists()


def test_a_bad_file_is_a_usage_error_and_the_results_of_the_others_are_kept(cli, write):
    write("broken.py", "import absent_module")
    write("a/own.py", user_file("sound.py"))
    write("b/own.py", user_file("sound.py"))
    done = cli("check", "broken.py", "a/own.py", "b/own.py", "--cases", 0, "--jobs", 1)
    run, errors = errors_by_target()
    assert (done.code, run.complete, errors) == (2, False, {"sound": None})
    assert "absent_module" in done.err
    assert "both have a target own/sound" in run.problems[1]


def test_a_keyword_that_selects_nothing_is_a_usage_error(cli, write):
    write("own.py", user_file("sound.py"))
    done = cli("check", "own.py", "-k", "absent", "--cases", 0)
    assert (done.code, "selects none" in done.err) == (2, True)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_a_stopped_run_leaves_no_process(write, stop):
    write("own.py", user_file("hanging.py"))
    command = [sys.executable, "-m", "rlparity", "check", "own.py", "--cases", "0", "--jobs", "1"]
    # A shell starts background jobs with SIGINT ignored, and children inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as host:
        signal.signal(signal.SIGINT, inherited)
        try:
            wait_until(Path("pids").exists)
        finally:
            host.send_signal(stop)
    wait_until(lambda: all(map(has_ended, Path("pids").read_text().split())))
    if stop == signal.SIGINT:
        assert host.returncode == 3
        assert errors_by_target()[1] == {"sound": None, "hangs": "the run was interrupted"}
