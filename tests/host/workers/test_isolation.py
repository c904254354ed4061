"""What one target leaves behind does not reach the next."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from user_files import user_file

from rlparity.host.runs.results import read_result

A_THREAD = (
    "import threading\nthreading.Thread(target=threading.Event().wait, daemon=True).start()\n"
)
# What torch says on a machine with a GPU, once the import has run a backward pass or the driver.
REFUSALS = {
    "autograd": "Unable to handle autograd's threading with fork-based multiprocessing",
    "driver": "CUDA driver initialization failed, you might not have a CUDA gpu.",
    "runtime": "CUDA error: initialization error",
}
NO_FORK = """
def refuse(*_, **__):
    raise RuntimeError({!r})
os.register_at_fork(after_in_child=lambda: setattr(torch.autograd, "backward", refuse))
"""


def of_the_innocent(out="reports/latest"):
    run = read_result(Path(out, "result.json"))
    outcomes = {each.outcome for each in run.results if each.target.endswith("/innocent")}
    return outcomes - {"not_applicable"}


@pytest.mark.parametrize(
    "more",
    ["", A_THREAD, *map(NO_FORK.format, REFUSALS.values())],
    ids=["fork", "thread", *REFUSALS],
)
def test_a_target_meets_nothing_of_the_one_before(cli, write, monkeypatch, more):
    monkeypatch.setenv("OWN_PROCESS", "1")
    write("own.py", user_file("leaking_state.py") + more)
    cli("check", "own.py", "--cases", 0, "--jobs", 1)
    assert of_the_innocent() == {"pass"}


def test_under_pytest_torchs_switches_are_put_back(write):
    after = "\ndef test_after():\n    assert torch.get_default_dtype() is torch.float32\n"
    write("test_own.py", user_file("leaking_state.py") + after)
    command = [sys.executable, "-m", "pytest", "--rlparity-cases=0", "--rlparity-out=out", "-rA"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert of_the_innocent("out") == {"pass"}
    assert "PASSED test_own.py::test_after" in done.stdout


def test_a_step_meets_nothing_of_the_one_before(cli, write):
    write("own.py", user_file("leaking_steps.py"))
    cli("check", "own.py", "--cases", 0, "--jobs", 1)
    assert of_the_innocent() == {"pass"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the policy")
def test_a_workers_threads_wait_for_their_turn_and_the_host_is_left_as_it_was(cli, write):
    before = os.sched_getscheduler(0)
    noting = "\nopen('policy', 'w').write(str(os.sched_getscheduler(0)))\n"
    write("own.py", user_file("leaking_state.py") + noting)
    cli("check", "own.py", "-k", "innocent", "--cases", 0, "--jobs", 1)
    expected = os.SCHED_BATCH if before == os.SCHED_OTHER else before
    assert (int(Path("policy").read_text()), os.sched_getscheduler(0)) == (expected, before)
