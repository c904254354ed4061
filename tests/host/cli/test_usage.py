"""Wrong usage and broken files: exit code 2, a message with the cause, and nothing lost."""

from pathlib import Path

import pytest

from rlparity.host.acceptance.accepted_file import read_accepted, write_accepted
from rlparity.host.project.config import read_config
from rlparity.host.runs.results import read_result

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check torchlr", "Did you mean 'torchrl'?"),
        ("check torchrl==0.3.0", "oldest supported version is 0.10"),
        ("check torchrl>=0.14", "name one version"),
        ("check torchrl==", "lacks a version"),
        ("check absent.py", "absent.py: no such file"),
        ("check torchrl --out a-file", "Cannot write to the folder a-file"),
        ("check torchrl --json a-file/run.json", "Cannot write to the folder a-file"),
        ("check torchrl --source torchrl", "NAME=DIR"),
        ("check torchrl --source torchrl=absent", "no such folder"),
        ("check torchrl --source torchrl=a-folder", "not a checkout of torchrl"),
        ("check torchrl --shard 3/2", "--shard takes I/N"),
        ("check torchrl --cases -1", "--cases"),
        ("check torchrl==0.14.0 --installed", "give no version"),
        ("check torchrl --config absent.toml", "absent.toml: No such file"),
        ("accept --all", "--reason"),
        ("accept --all --reason caf\udce9", "--reason is not UTF-8"),
        ("accept --all --reason x", "result.json: cannot be read"),
        ("report a-file", "a-file:1:1: not valid JSON"),
    ],
)
def test_wrong_usage(cli, write, arguments, message):
    write("a-file", "text")
    write("a-folder/other", "")
    done = cli(*arguments.split())
    assert done.code == 2
    assert message in done.err


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rlparity.toml", "chekc = []", "chekc: unknown key. Did you mean 'check'?"),
        ("rlparity.toml", "\ncases = ", "line 2"),
        ("rlparity.toml", 'cases = "9"', "cases: Input should be a valid integer"),
        ("rlparity.toml", "format = 2\nnew = 1", "reads format 1, not 2"),
        ("rlparity.toml", "[profile.vrel]", "Did you mean 'verl'?"),
        ("rlparity.toml", "[profile.verl]\ntarget = []", "profile.verl.target: unknown key"),
        ("pyproject.toml", "[tool.rlparity]\nfail-on = 1", "tool.rlparity.fail-on: unknown key"),
        ("rlparity-accepted.toml", "format = 1\n<<<<<<< HEAD", "line 2"),
        ("rlparity-accepted.toml", 'format = 1\n[[finding]]\nid = "a"', "finding[1].reason"),
        ("rlparity-accepted.toml", 'other = "file"', "no `format` number"),
        (
            "rlparity-accepted.toml",
            (SAMPLES / "accepted-1.toml").read_text().replace('"probe"', '"prob"'),
            "finding[1].pinned",
        ),
    ],
    ids=range(11),
)
def test_a_broken_file_is_named_with_the_place_and_left_alone(cli, write, name, text, message):
    path = write(name, text)
    done = cli("accept", "--all", "--reason", "known", "--from", SAMPLES / "result-1.json")
    assert done.code == 2
    assert name in done.err
    assert message in done.err
    assert path.read_text() == text


def test_a_crash_of_ours_is_exit_code_3_with_the_traceback_in_a_file(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("rlparity.host.cli.commands.cache.entries", lambda: 1 / 0)
    done = cli("cache")
    assert done.code == 3
    assert "ZeroDivisionError" in Path(done.err.split()[-1]).read_text()


def test_the_committed_sample_of_each_stored_format_opens(tmp_path):
    assert read_config(SAMPLES / "config-1.toml").profile["verl"].settings == {
        "clip_ratio_high": 0.28
    }
    assert read_result(SAMPLES / "result-1.json").failing_findings()[0].target == "losses/padded"
    accepted = read_accepted(SAMPLES / "accepted-1.toml")
    assert accepted.finding[0].witness.tokens == 1
    assert accepted.change[0].new == "0.9.1"
    write_accepted(tmp_path / "again.toml", accepted)
    assert read_accepted(tmp_path / "again.toml") == accepted


@pytest.mark.parametrize(
    ("entry", "message"),
    [("Toy = toy_adapter", "must be named 'toy'"), ("toy = absent", "not an installed package")],
)
def test_a_badly_registered_adapter_is_told_why(cli, toy, entry, message):
    entry_points = toy.parent / "site/toy_adapter-1.dist-info/entry_points.txt"
    entry_points.write_text(f"[rlparity.adapters]\n{entry}\n")
    done = cli("check", "toy")
    assert (done.code, message in done.err) == (2, True)
