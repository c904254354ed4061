"""Files that release 0.1.0 wrote: they open whole, replay as they did and still accept.

They came from these commands, each with `--seed 0 --cases 0`, and `accept` with every id. Only
the scripts and plots were removed. Never write them again with a later version.

    rlparity check losses.py step==v1.1 --json check.json
    rlparity upgrade step v1.0 v1.1 --json upgrade.json
"""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

from rlparity.host.acceptance.accepted_file import read_accepted, write_accepted
from rlparity.host.cli.one_target import environment_of
from rlparity.host.project.project import load_project
from rlparity.host.runs.replaying import find_stored
from rlparity.host.runs.results import read_result
from rlparity.host.workers.process import Worker
from rlparity.model.requests import ListTargets
from rlparity.report.json_file import dumps, plain

SAMPLES = Path(__file__).parent / "samples" / "release-0.1.0"
CHECK, UPGRADE, ACCEPTED = (
    SAMPLES / name for name in ("check.json", "upgrade.json", "accepted.toml")
)
FINDINGS = json.loads(CHECK.read_text())["findings"]
CHANGES = json.loads(UPGRADE.read_text())["changes"]


@pytest.fixture
def project(write, install_upstream):
    upstream = install_upstream("step", SAMPLES / "adapter.py")
    upstream.commit("Sound", SAMPLES / "steprl_1_0.py", "v1.0")
    upstream.commit("Faulty", SAMPLES / "steprl_1_1.py", "v1.1")
    shutil.copy(SAMPLES / "losses.py", "losses.py")
    shutil.copy(ACCEPTED, "rlparity-accepted.toml")


def with_keys_of(old, new):
    """`new`, less the keys that the format has gained since `old` was written."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: with_keys_of(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list):
        return [with_keys_of(*pair) for pair in zip(old, new, strict=True)]
    return new


def replayed(items, subject, result):
    """By id, what `replay` comes to. One worker serves them all."""
    project, owner = load_project(), Path(subject.partition("==")[0]).stem
    ids = [each["id"] for each in items if each["target"].startswith(f"{owner}/")]
    assert len(ids) >= 5
    with Worker(environment_of(subject, project)) as worker:
        listing = worker.ask(ListTargets())
        return {id: find_stored(id, result, project).outcome(worker, listing) for id in ids}


def other_than(state, outcomes):
    return {id: outcome for id, outcome in outcomes.items() if outcome.state != state}


def run_again(cli, *command):
    done = cli(*command, "--seed", 0, "--cases", 0, "--jobs", 1)
    return done.code, read_result(Path("reports/latest/result.json"))


@pytest.mark.parametrize("path", [CHECK, UPGRADE], ids=lambda path: path.name)
def test_a_result_opens_whole(path):
    stored = json.loads(path.read_text())
    assert with_keys_of(stored, json.loads(dumps(read_result(path)))) == stored


def test_the_acceptances_open_whole(tmp_path):
    def parsed(path):
        document = tomllib.loads(path.read_text())
        for entry in document["finding"]:
            entry["pinned"] = json.loads(entry["pinned"])
        return document

    write_accepted(tmp_path / "again.toml", read_accepted(ACCEPTED))
    assert with_keys_of(parsed(ACCEPTED), parsed(tmp_path / "again.toml")) == parsed(ACCEPTED)


@pytest.mark.parametrize(("path", "items"), [(CHECK, FINDINGS), (UPGRADE, CHANGES)], ids=range(2))
def test_a_result_is_reported_again(cli, path, items):
    assert cli("report", path).code == 1
    page = Path("reports/latest/report.html").read_text()
    assert [each["id"] for each in items if each["id"] not in page] == []


@pytest.mark.parametrize("result", [CHECK, None], ids=["from the result", "from its acceptance"])
@pytest.mark.parametrize("subject", ["losses.py", "step==v1.1"])
def test_a_finding_still_fails_with_the_stored_numbers(project, subject, result):
    outcomes = replayed(FINDINGS, subject, result)
    assert other_than("fails", outcomes) == {}
    assert [id for id, outcome in outcomes.items() if "other numbers" in outcome.summary] == []


@pytest.mark.parametrize("subject", ["losses.py", "step==v1.0"])
def test_a_finding_holds_where_its_fault_is_absent(project, monkeypatch, subject):
    monkeypatch.setenv("FIXED", "1")
    assert other_than("holds", replayed(FINDINGS, subject, CHECK)) == {}


@pytest.mark.parametrize(("version", "like"), [("v1.0", "old"), ("v1.1", "new")])
def test_a_change_tells_its_two_versions_apart(project, version, like):
    assert other_than(like, replayed(CHANGES, f"step=={version}", UPGRADE)) == {}


def test_the_command_replays_a_stored_finding_and_a_stored_change(cli, project):
    assert cli("replay", "losses-unguarded-loss-poison").code == 1
    assert cli("replay", "step-accumulated-loss-regressed", "v1.0", "--from", UPGRADE).code == 0


def test_the_findings_keep_their_ids_and_stay_accepted(cli, project):
    code, run = run_again(cli, "check", "losses.py", "step==v1.1")
    found = {each.id: (each.acceptance, each.checks, plain(each.causes)) for each in run.findings}
    assert found == {each["id"]: ("Known.", each["checks"], each["causes"]) for each in FINDINGS}
    assert (code, run.stale) == (0, [])


def test_the_changes_keep_their_ids_and_stay_accepted(cli, project):
    code, run = run_again(cli, "upgrade", "step", "v1.0", "v1.1")
    found = {each.id: (each.acceptance, each.checks) for each in run.changes}
    assert found == {each["id"]: ("Known.", each["checks"]) for each in CHANGES}
    assert (code, run.stale) == (0, [])
