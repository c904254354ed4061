"""An upstream's training step in each command."""

from dataclasses import replace
from pathlib import Path

import pytest
from script_runs import run_scripts
from user_files import user_file

from rlparity.host.runs.results import read_result
from rlparity.host.upstreams.environments import resolve
from rlparity.host.upstreams.spec import find_upstream

TOY = Path(__file__).parents[1] / "toy_upstream"
QUICK = ["--cases", 0, "--jobs", 1]
EDITS = {
    "v1.0": ("", ""),
    "v1.1": ("sum(map(len, rows))", "sum(map(len, piece)) * len(pieces)"),
    "v1.2": ("sum(map(len, rows))", "sum(map(len, rows)) + packing"),
    "v1.3": ("logged += loss.item()", "logged += 2 * loss.item()"),
}


@pytest.fixture
def upstream(install_upstream):
    """v1.1 averages its micro-batches' means, v1.2 counts a token too many when it packs, and
    v1.3 logs twice its loss."""
    upstream = install_upstream("toy", TOY / "step_adapter.py")
    for tag, edit in EDITS.items():
        source = (TOY / "trainer.py").read_text().replace(*edit)
        (upstream.package / "__init__.py").write_text(source)
        upstream.commit(tag, tag=tag)
    return upstream


def latest():
    return read_result(Path("reports/latest/result.json"))


def run_beside(upstream, version, script):
    environment = resolve(find_upstream("toy"), version, None)
    with_adapter = replace(environment, paths=[*environment.paths, upstream.site])
    return run_scripts([script], with_adapter)[0]


def test_a_finding_is_reported_replayed_scripted_and_accepted(cli, upstream):
    done = cli("check", "toy==v1.1", *QUICK)
    (finding,) = latest().findings
    assert (done.code, finding.checks, finding.stage) == (1, ["split"], "accumulation")
    assert "mean of means" in finding.diagnosis
    assert "Megatron: it needs a GPU" in Path("reports/latest/report.html").read_text()

    assert [cli("replay", finding.id, version).code for version in ("v1.1", "v1.0")] == [1, 0]
    faulty, sound = (run_beside(upstream, v, finding.script) for v in ("v1.1", "v1.0"))
    assert faulty.error.startswith("AssertionError")
    assert sound.error is None

    assert cli("accept", finding.id, "--reason", "Known.").code == 0
    assert cli("check", "toy==v1.1", *QUICK).code == 0


def test_a_layout_that_changes_the_gradient_is_named(cli, upstream):
    assert cli("check", "toy==v1.2", *QUICK).code == 1
    (finding,) = latest().findings
    assert (finding.settings, "layout" in finding.checks) == ({"packing": True}, True)


@pytest.mark.history
def test_an_upgrade_shows_the_changed_gradient_and_bisect_finds_its_release(cli, upstream):
    assert cli("upgrade", "toy", "v1.0", "v1.1", *QUICK).code == 1
    (change,) = latest().changes
    assert (change.target, change.kind) == ("toy/step", "regressed")
    done = cli("bisect", "toy", "v1.0", "v1.1", "--id", change.id)
    assert (done.code, "v1.1" in done.out) == (0, True)


@pytest.mark.history
def test_a_wrongly_logged_loss_is_a_note_and_a_change_that_fails_nothing(
    cli, upstream, monkeypatch
):
    monkeypatch.setenv("TOY_LOGS", "1")
    assert cli("check", "toy==v1.3", *QUICK).code == 0
    (finding,) = latest().findings
    assert (finding.output, finding.severity, finding.stage) == ("logged/loss", "note", None)
    assert run_beside(upstream, "v1.3", finding.script).error.startswith("AssertionError")
    assert cli("upgrade", "toy", "v1.0", "v1.3", *QUICK).code == 0
    assert [each.output for each in latest().changes] == ["logged/loss"]


def test_a_crash_of_a_stand_in_is_an_error_and_no_finding(cli, upstream, monkeypatch):
    monkeypatch.setenv("TOY_BROKEN_STAND_IN", "1")
    assert cli("check", "toy", *QUICK).code == 3
    assert latest().findings == []
    assert all("the stand-in has no such row" in result.reason for result in latest().results)


def outcomes_of_the_step():
    return {result.outcome for result in latest().results if result.target == "toy/step"}


def test_a_step_that_cannot_run_here_is_shown_as_not_checked(cli, write, upstream, monkeypatch):
    monkeypatch.setenv("TOY_DECLINES", "its head needs a GPU")
    done = cli("check", "toy", write("own.py", user_file("sound.py")), *QUICK)
    assert (done.code, "its head needs a GPU" in done.out) == (0, True)
    assert outcomes_of_the_step() == {"not_reached"}
    assert cli("check", "toy", *QUICK).code == 3  # Alone, it would be a run that checked nothing.


def test_a_setting_that_never_ran_is_named_by_a_check_and_by_an_upgrade(cli, upstream, monkeypatch):
    monkeypatch.setenv("TOY_CANNOT_PACK", "1")
    why = "packing=True: packing needs a GPU"
    assert cli("check", "toy==v1.2", *QUICK).code == 0
    assert why in latest().targets[0].not_checked
    done = cli("upgrade", "toy", "v1.0", "v1.2", *QUICK)
    assert (done.code, latest().comparisons[0].not_compared) == (0, [why])


def test_steps_can_be_left_out(cli, upstream):
    for command in (["check", "toy"], ["upgrade", "toy", "v1.0", "v1.1"]):
        done = cli(*command, "--no-steps", *QUICK)
        assert (done.code, "--no-steps selects none of the 1 targets" in done.err) == (2, True)


@pytest.mark.parametrize(
    "needed_by", ["TOY_ENGINE", pytest.param("TOY_CONFIG_READER", marks=pytest.mark.history)]
)
def test_a_missing_package_in_the_users_environment_counts_only_if_steps_were_asked_for(
    cli, write, upstream, monkeypatch, needed_by
):
    (upstream.site / "toy_rl-1.0.dist-info").mkdir()
    (upstream.site / "toy_rl-1.0.dist-info/METADATA").write_text("Name: toy-rl\nVersion: 1.0\n")
    (upstream.site / "toyrl").symlink_to(upstream.package)
    monkeypatch.setenv("PYTHONPATH", str(upstream.site))
    monkeypatch.setenv(needed_by, "absent_engine")
    own = write("own.py", user_file("sound.py"))
    done = cli("check", "toy", own, "--installed", *QUICK)
    assert (done.code, "absent_engine" in done.out) == (0, True)
    assert outcomes_of_the_step() == {"not_reached"}
    for asking in (["--installed", "-k", "step"], []):
        assert cli("check", "toy", own, *asking, *QUICK).code == 3
        assert outcomes_of_the_step() == {"error"}
