"""What a run says and exits with when little ran, or its output has nowhere to go."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest
from user_files import user_file

from rlparity.host.runs.results import read_result
from rlparity.model.checks import CHECKS

SAMPLE = Path(__file__).parents[1] / "samples/result-1.json"
CLONING = """
import rlparity, torch
from rlparity.references import BehaviourCloning
from torch.utils.checkpoint import checkpoint

def mean(logp, mask):
    return -logp.where(mask, 0).sum() / mask.sum().clamp(min=1)

@rlparity.target(BehaviourCloning(aggregation="token_mean"), {options})
def loss(batch):
    return {body}
"""


def check(cli, write, body="mean(batch.logp, batch.mask)", options="", flags=()):
    write("own.py", CLONING.format(body=body, options=options))
    return cli("check", "own.py", "--cases", 0, *flags)


@pytest.mark.parametrize(
    ("flags", "code"), [([], 1), (["--exit-zero"], 0), (["--json", "/dev/stdout"], 1)]
)
def test_a_closed_pipe_leaves_the_exit_code(write, flags, code):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "rlparity", "report", SAMPLE, *flags]
    done = subprocess.run(command, stdout=writing, stderr=writing)
    os.close(writing)
    assert done.returncode == code
    assert Path("reports/latest/report.html").exists()


def test_on_a_full_disk_no_file_is_named_that_was_not_written(cli, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    done = cli("report", SAMPLE)
    assert (done.code, "No space left" in done.err, "failing finding" in done.out) == (
        2,
        True,
        True,
    )
    assert "reports/latest" not in done.out


def test_a_target_with_every_check_exempted_does_not_pass(cli, write):
    done = check(cli, write, options=f"exempt={dict.fromkeys(CHECKS, 'ours')}")
    assert (done.code, "every check that applies to it is exempted" in done.out) == (3, True)


def test_a_run_in_which_nothing_was_judged_does_not_pass(cli, write):
    only = 'domain=rlparity.Domain(dtype="float64")'
    done = check(cli, write, options=only, flags=["--dtype", "bfloat16"])
    assert (done.code, "No check ran on any target" in done.out) == (3, True)


def test_it_is_not_said_that_no_case_ran_where_some_did(cli, write):
    done = check(cli, write, "mean(batch.logp, batch.mask) + 0 * batch.mask.any(1).item()")
    assert (done.code, "no case ran" in done.out) == (3, False)
    assert "on every ordinary batch of several rows, it raises RuntimeError" in done.out
    assert "no case ran" in check(cli, write, "1 / 0").out


@pytest.mark.parametrize(("scale", "code"), [(1, 0), (2, 1)])
def test_a_loss_in_a_reentrant_checkpoint_is_judged(cli, write, scale, code):
    body = f"{scale} * checkpoint(mean, batch.logp, batch.mask, use_reentrant=True)"
    assert check(cli, write, body).code == code
    for script in Path("reports/latest/repro").glob("*.py"):
        done = subprocess.run([sys.executable, script], capture_output=True, text=True)
        assert "AssertionError" in done.stderr


def test_a_script_holds_no_absolute_path_and_runs_after_the_project_has_moved(cli, write, tmp_path):
    write("losses/own.py", "import yaml\n" + user_file("padded_kl_and_critic.py"))
    assert cli("check", Path("losses/own.py").absolute(), "--cases", 0).code == 1
    finding = read_result(Path("reports/latest/result.json")).failing_findings()[0]
    name = f"reports/latest/repro/{finding.id}.py"
    for text in (finding.script, Path(name).read_text()):
        assert f'"{tmp_path}' not in text
        assert f"'{tmp_path}" not in text
        assert '"pyyaml==' in text.partition("# /// script")[2].lower()
    moved = Path.cwd().rename(tmp_path / "moved")
    done = subprocess.run([sys.executable, moved / name], cwd="/", capture_output=True, text=True)
    assert "AssertionError" in done.stderr


def test_the_result_records_the_hypothesis_that_drew_its_cases(cli, write):
    import hypothesis

    check(cli, write)
    tools = read_result(Path("reports/latest/result.json")).tools
    assert tools["hypothesis"] == hypothesis.__version__
