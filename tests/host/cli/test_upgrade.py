"""`upgrade`, `replay`, `bisect`, `identify` and `match` on the command line."""

from pathlib import Path

import pytest
from user_files import user_file

from rlparity.host.runs.results import read_result

SAMPLE = Path(__file__).parents[1] / "samples" / "result-1.json"


def test_a_regression_is_shown_replayed_and_bisected(cli, faulty_commit):
    done = cli("upgrade", "toy", "v1.3", "-k", "first", "--cases", 1, "--jobs", 1)
    run = read_result(Path("reports/latest/result.json"))
    (change,) = run.changes
    assert (done.code, change.kind, change.in_profile) == (1, "regressed", None)
    assert [each.version for each in run.upstreams] == ["v1.0", "v1.3"]
    for name in ("summary.md", "report.html", "junit.xml"):
        assert "toy/first" in Path("reports/latest", name).read_text()

    assert cli("replay", change.id, "v1.1").code == 0
    done = cli("bisect", "toy", "v1.3~2", "v1.3", "--id", "toy-first")
    assert done.code == 0
    assert f'commit {faulty_commit} ("Count every slot", first released in v1.3)' in done.out


def test_a_finding_in_the_users_file_is_replayed_from_its_acceptance(cli, write, monkeypatch):
    assert cli("accept", "losses-padded", "--reason", "Known.", "--from", SAMPLE).code == 0
    lost = cli("replay", "losses-padded")
    assert (lost.code, "losses.py" in lost.err) == (2, True)
    write("losses.py", user_file("chosen_denominator.py"))
    monkeypatch.setenv("DENOMINATOR", "slots")
    done = cli("replay", "losses-padded")
    assert (done.code, "padded to 1x2 it gives 0.4" in done.out) == (1, True)
    write("fixed/losses.py", user_file("sound_mean.py"))
    assert cli("replay", "losses-padded", "fixed/losses.py").code == 0


def test_identify_takes_a_function_that_is_not_marked(cli, write):
    write("own.py", user_file("unmarked.py"))
    done = cli("identify", "own.py::penalty")
    assert done.code == 0
    assert 'KL(estimator="k2", aggregation="token_mean")' in done.out
    assert "factor=0.04" in done.out


def test_match_finds_an_upstreams_setting_for_the_users_function(cli, write, toy):
    write("own.py", user_file("unmarked.py"))
    done = cli("match", "own.py::cloning", "toy")
    assert done.code == 0
    assert 'toy/first  loss  (v1.0)  mode="slots"\nThe same gradients' in done.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("upgrade toy 1.0 1.1 1.2", "at most two versions"),
        ("upgrade toy v1.0 v7", "has no version v7"),
        ("upgrade toy v1.1 --batch absent.npz", "absent.npz"),
        ("bisect toy v1.1 v1.0", "Give the older version first"),
        ("bisect toy v1.0 v1.1 --id x -k y", "either --id or -k"),
        (f"bisect toy v1.0 v1.1 --id losses-padded --from {SAMPLE}", "no target of toy"),
        ("replay absent", "has no finding or change 'absent'"),
        (f"replay losses --from {SAMPLE}", "is the start of 2 ids"),
        ("identify toy", "not a target's id"),
        ("match toy/first tyo", "Unknown upstream"),
    ],
)
def test_wrong_usage(cli, toy, arguments, message):
    done = cli(*arguments.split())
    assert (done.code, message in done.err) == (2, True), done.err
