"""A rank that dies or hangs is an error with its own message, and nothing is left behind."""

import json
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address

import psutil
import pytest
from live import run_cli
from user_files import user_file

from rlparity.report.json_file import load


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """After two runs at once: of every step, and of the sound one alone."""
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "steps.py").write_text(user_file("lost_ranks.py"))
    (folder / "tmp").mkdir()

    def check(options):
        command = ["check", "steps.py", "--cases=0", "--jobs=1", *options]
        return run_cli(*command, cwd=folder, env={"TMPDIR": str(folder / "tmp")}).returncode

    both = ["--out=all", "--timeout=24"], ["--out=sound", "-k", "sound"]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(check, both)) == [3, 0]
    return folder


def endings(folder, step):
    results = load(folder / "all/result.json").results
    return {(each.outcome, each.reason) for each in results if each.target == f"steps/{step}"}


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("dies", ["rank 1 was killed by signal 9", "out of memory"]),
        ("hangs", ["rank 1 hangs in hangs (steps.py:"]),
        ("disagrees", ["rank ", "gloo"]),
        ("raises_in_one_rank", ["KeyError", "no such shard"]),
    ],
)
def test_it_ends_as_an_error_with_the_ranks_own_message(folder, step, words):
    ((outcome, reason),) = endings(folder, step)
    assert outcome == "error"
    assert [each for each in words if each not in reason] == [], reason


def test_the_next_step_gets_fresh_ranks(folder):
    assert {outcome for outcome, _ in endings(folder, "sound")} == {"pass", "not_applicable"}


def test_no_process_and_no_file_is_left(folder):
    processes = psutil.process_iter(["cwd", "status"])
    here = [each for each in processes if each.info["cwd"] == str(folder)]
    assert [each for each in here if each.info["status"] != psutil.STATUS_ZOMBIE] == []
    assert list((folder / "tmp").iterdir()) == []


def test_every_socket_is_on_loopback(folder):
    hosts = [host for file in folder.glob("hosts-*.json") for host in json.loads(file.read_text())]
    assert hosts
    assert all(ip_address(host).is_loopback for host in hosts)
