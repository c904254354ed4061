"""`preflight` from the command line to the reports, on a small upstream."""

import json
from pathlib import Path

import pytest

TOY = Path(__file__).parents[1] / "toy_upstream"
SIGNS = "[launch]\nprograms = ['toy']\nown = '^toy( |$)'\n"
EDITS = {
    "v1.0": {},
    "v1.1": {'"loss.high": 0.2': '"loss.high": 0.3'},
    "v1.2": {'"loss.low"': '"objective.low"'},
    "v1.3": {"1 + high": "1 + low"},
}


@pytest.fixture
def preflight(cli, install_upstream):
    upstream = install_upstream("toy", TOY / "run_adapter.py")
    with (upstream.site / "toy_adapter/upstream.toml").open("a") as file:
        file.write(SIGNS)
    for tag, edits in EDITS.items():
        text = (TOY / "configured.py").read_text()
        for old, new in edits.items():
            text = text.replace(old, new)
        (upstream.package / "__init__.py").write_text(text)
        upstream.commit(tag, tag=tag)
    return lambda *words: cli("preflight", "--seed", 0, "--cases", 0, "--jobs", 1, *words)


def result():
    return json.loads(Path("reports/latest/result.json").read_text())


def test_a_fault_comes_with_its_size_and_an_override_that_ends_it(preflight, write):
    write("run.sh", 'mkdir logs\ntoy loss.mean=slots name=run-$(date) "$@"')
    done = preflight("run.sh")
    assert done.code == 1
    assert "generated batches of 32×50" in done.out
    for page in (
        done.out,
        *(Path("reports/latest", x).read_text() for x in ("summary.md", "report.html")),
    ):
        assert "add: loss.mean=tokens" in page
        assert "run.sh:2: toy v1.0" in page
    assert not Path("logs").exists()
    (run,) = result()["runs"]
    assert (run["upstream"], run["targets"]) == ("toy", ["toy/ppo"])
    assert run["settings"]["loss.mean"] == "slots"
    assert preflight("run.sh", "loss.mean=tokens", "--out", "cured").code == 0
    assert json.loads(Path("cured/result.json").read_text())["findings"] == []


def test_a_sound_run_is_told_what_had_no_effect_and_what_was_not_checked(preflight):
    done = preflight("--", "toy", "loss.high=0.28", "loss.spare=3", "engine=gpu")
    assert done.code == 0
    assert 'PPO(clip_low=0.2, clip_high=0.28, aggregation="token_mean")' in done.out
    (run,) = result()["runs"]
    assert run["no_effect"] == ["loss.spare"]
    assert run["not_checked"] == ["engine=gpu: the default ran instead"]
    assert "engine=gpu" in done.out
    assert [each["outcome"] for each in result()["results"] if each["check"] == "effect"] == [
        "pass"
    ]


def test_a_key_that_the_formula_needs_and_the_code_ignores_is_wrong(preflight):
    assert preflight("--upstream", "toy==v1.3", "--", "toy", "loss.high=0.28").code == 1
    (found,) = [each for each in result()["findings"] if each["checks"] == ["effect"]]
    assert (found["severity"], found["settings"]) == ("wrong", {"high": 0.28})
    (cause,) = [each for each in result()["causes"] if found["id"] in each["findings"]]
    assert cause["title"] == "high has no effect, though the formula depends on it."


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("toy loss.hihg=1", "run.sh:1: toy v1.0: no key loss.hihg"),
        ("toy loss.mean=rows", "with loss.mean='rows', it raises ValueError: no mean rows"),
        ("toy loss.low=$(tune)", "loss.low bears on the update, and cannot be known"),
        ("toy $(cat more)", "an argument bears on the update"),
    ],
)
def test_what_is_refused_or_unknown_is_wrong_usage(preflight, write, script, message):
    write("run.sh", script)
    done = preflight("run.sh")
    assert (done.code, message in done.err) == (2, True)


def test_several_trainings_are_counted_and_each_is_checked(preflight, write):
    write("run.sh", "toy\ntoy loss.mean=slots")
    done = preflight("run.sh")
    assert (done.code, "of 2 trainings" in done.out) == (1, True)
    assert [bool(each["overrides"]) for each in result()["runs"]] == [False, True]


def test_profiles_are_the_default_and_an_accepted_finding_passes_there_and_in_check(
    preflight, cli, write
):
    assert preflight().code == 2
    write("rlparity.toml", 'check = ["toy"]\n[profile.toy]\nruns = ["toy loss.mean=slots"]')
    assert preflight().code == 1
    assert cli("accept", "--all", "--reason", "Known.").code == 0
    assert preflight().code == 0
    assert cli("check", "--cases", 0, "--jobs", 1).code == 0


def test_against_gives_the_override_that_keeps_the_old_gradients(preflight):
    done = preflight("--against", "v1.1", "--", "toy")
    assert (done.code, "To keep the old gradients, add: loss.high=0.2" in done.out) == (1, True)
    assert preflight("--against", "v1.1", "--", "toy", "loss.high=0.2").code == 0


def test_against_names_a_key_that_the_new_release_has_moved(preflight):
    done = preflight("--against", "v1.2", "--", "toy", "loss.low=0.1")
    assert done.code == 1
    assert "has no key loss.low. Its place seems to be taken by objective.low" in done.out
    assert "It refuses the run" in done.out
