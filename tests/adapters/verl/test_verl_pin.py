from pathlib import Path

import pytest
from release_runs import search

pytestmark = pytest.mark.live

BESIDE = Path(__file__).with_name("beside")


SEARCHED = (
    "policy/vanilla",
    "policy/geo_mean",
    "policy/local_mean",
    "advantage/grpo",
    "advantage/grpo_vectorized",
    "advantage/rloo",
    "advantage/rloo_vectorized",
    "advantage/per_slot",
    "value",
    "sft",
    "rollout_correction/ratio_rejection",
)


@pytest.fixture(scope="module")
def pin():
    plugins = [BESIDE / "own_losses.py"]
    return search("verl", SEARCHED, plugins=plugins, figures=BESIDE / "figures.py")


def test_the_real_callers_give_the_figures_worked_out_for_batch_x(pin):
    expected = {
        "gspo": -0.5,
        "gspo by row": 0,
        "geo_mean": -1.5,
        "geo_mean in halves": -3,
        "vanilla on two ranks": -5 / 4,
        "norm": -5 / 6,
        "norm at width 6": -5 / 12,
        "rloo": 5,
        "rloo_vectorized": 0,
    }
    assert pin.figures == pytest.approx(expected, abs=1e-6)


def test_everything_registered_has_a_reference_or_a_reason(pin):
    assert pin.unfit == set()
    referenced = [entry.name for entry in pin.coverage if entry.level == "reference"]
    assert sum(name.startswith("policy/") for name in referenced) == 12
    assert sum(name.startswith("advantage/") for name in referenced) == 14
    left_out = {entry.name for entry in pin.coverage if entry.level == "none"}
    assert (left_out, pin.unexplained) == ({"pf_ppo"}, [])


@pytest.mark.parametrize("target", ["policy/vanilla", "value"])
def test_only_the_mode_that_follows_the_width_is_wrong(pin, target):
    settings = [finding.settings for finding in pin.wrong(target)]
    assert settings == [{"loss_agg_mode": "seq-mean-token-sum-norm"}]


@pytest.mark.parametrize("target", ["advantage/grpo", "sft"])
def test_sound_targets_have_no_wrong_finding(pin, target):
    assert pin.wrong(target) == []


def test_geo_mean_is_diagnosed_as_multiplied_by_the_number_of_micro_batches(pin):
    (finding,) = pin.wrong("policy/geo_mean")
    assert finding.checks == ["split"]
    assert "number of micro-batches" in finding.diagnosis


@pytest.mark.parametrize(
    ("target", "settings_by_check"),
    [
        ("advantage/rloo_vectorized", {"twin": {}}),
        ("advantage/grpo_vectorized", {"ties": {}, "twin": {"norm_adv_by_std_in_grpo": False}}),
        ("rollout_correction/ratio_rejection", {"value": {"rollout_rs_threshold": "0.6_1.4"}}),
    ],
)
def test_a_fault_is_found_with_the_settings_that_it_needs(pin, target, settings_by_check):
    assert len(pin.wrong(target)) == len(settings_by_check)
    for check, settings in settings_by_check.items():
        (finding,) = (each for each in pin.wrong(target) if check in each.checks)
        assert finding.settings == settings


@pytest.mark.parametrize(
    ("target", "check"), [("policy/local_mean", "split"), ("advantage/per_slot", "padding")]
)
def test_what_a_user_registers_gets_the_laws_through_the_caller(pin, target, check):
    assert [finding.checks for finding in pin.wrong(target)] == [[check]]


def test_a_driver_that_no_longer_fits_gives_error_for_its_own_target_alone():
    targets = "kl/reward", "entropy/logits", "sft"
    checked = search("verl", targets, plugins=[BESIDE / "later_release.py"]).checked
    errors = {c.info.id: sorted({r.outcome == "error" for r in c.results}) for c in checked}
    assert errors == {
        "verl/kl/reward": [True],
        "verl/entropy/logits": [True],
        "verl/sft": [False],
    }


@pytest.mark.parametrize("target", ["advantage/grpo", "advantage/rloo"])
def test_the_reward_that_a_group_of_one_keeps_is_a_note(pin, target):
    (note,) = pin.findings_of(target, "note")
    assert "group of one" in note.diagnosis
