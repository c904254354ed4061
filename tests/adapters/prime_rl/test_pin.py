import shutil
from pathlib import Path

import pytest
from live import run_check

pytestmark = pytest.mark.live

BESIDE = Path(__file__).with_name("beside")

CUSTOM = "prime-rl/loss/custom/"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    shutil.copy(BESIDE / "team_losses.py", project)
    (project / "rlparity.toml").write_text('[plugins]\nprime-rl = ["team_losses.py"]\n')
    return run_check("prime-rl", "--cases", 0, "--no-steps", cwd=project)


def outcomes(run, target):
    return {result.check: result.outcome for result in run.results if result.target == target}


def test_only_the_length_penalty_is_wrong_and_every_built_in_target_runs(run):
    wrong = {f.target for f in run.findings if f.severity == "wrong"}
    errors = {r.target for r in run.results if r.outcome == "error"}
    assert {target for target in errors if not target.startswith(CUSTOM)} == set()
    built_in = {target for target in wrong if not target.startswith(CUSTOM)}
    assert built_in == {"prime-rl/advantage/grpo/length_penalty"}


def test_the_default_loss_matches_its_claim_splits_and_refuses_negative_settings(run):
    seen = outcomes(run, "prime-rl/loss/default")
    assert {seen[check] for check in ("value", "gradient", "split", "validation")} == {"pass"}


def test_nan_in_a_masked_slot_reaches_the_default_loss_and_so_does_a_gated_overflow(run):
    seen = outcomes(run, "prime-rl/loss/default")
    assert (seen["poison"], seen["finite"]) == ("fail", "fail")


def test_every_check_is_reached_or_has_a_reason_not_to_apply(run):
    built_in = [result for result in run.results if not result.target.startswith(CUSTOM)]
    assert [(r.target, r.check) for r in built_in if r.outcome == "not_reached"] == []


def test_all_that_is_registered_has_a_reference_or_a_reason(run):
    built_in = [c for c in run.upstreams[0].coverage if not c.name.startswith("team_losses")]
    without = {entry.name: entry.reason for entry in built_in if entry.level != "reference"}
    assert len(built_in) == 13
    assert set(without) == {"opd", "opsd", "sft"}
    assert all("assigns no advantage" in reason for reason in without.values())


def test_a_custom_loss_gets_the_laws_with_no_wrapper(run):
    found = {result.target for result in run.results if result.target.startswith(CUSTOM)}
    assert found == {CUSTOM + name for name in ("masked", "unmasked", "needs_a_setting")}
    assert outcomes(run, CUSTOM + "masked")["padding"] == "pass"
    assert outcomes(run, CUSTOM + "masked")["split"] == "pass"
    assert outcomes(run, CUSTOM + "unmasked")["padding"] == "fail"


def test_a_custom_loss_that_cannot_be_called_says_why(run):
    results = [result for result in run.results if result.target == CUSTOM + "needs_a_setting"]
    assert {result.outcome for result in results} == {"error"}
    assert "needs a default for weight" in results[0].reason
