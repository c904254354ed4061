"""Each fault is found on a release that has it, and not on the one that fixed it."""

from functools import cache

import pytest
from release_runs import search

pytestmark = pytest.mark.history

MASKED_IN_0_14 = ("bc", "clip_ppo", "a2c", "reinforce", "sac", "ddpg", "td3", "gail", "dt")
MASKED_IN_0_15 = ("iql", "cql")
TARGETS = {
    "0.11.1": ["grpo"],
    "0.13.2": ["grpo"],
    "0.13.3": ["grpo", "dapo", *MASKED_IN_0_14],
    "0.14.0": ["grpo", "dapo", "distillation", *MASKED_IN_0_14],
    "0.14.1": ["grpo", "dapo", "mc_advantage", *MASKED_IN_0_15],
    "0.15.0": ["mc_advantage", *MASKED_IN_0_15],
}
OLDEST = "0.10.0"


@cache
def searched(version):
    targets = None if version == OLDEST else [f"torchrl/{name}" for name in TARGETS[version]]
    found = search(f"torchrl=={version}", targets)
    assert not found.errors
    return found


def found(version, target, output, check, **settings):
    assert check in searched(version).outcomes(f"torchrl/{target}")
    return any(
        (f.target, f.output, f.settings) == (f"torchrl/{target}", output, settings)
        and check in f.checks
        for f in searched(version).findings
    )


def ignores_the_mask(version, target):
    assert searched(version).outcomes(f"torchrl/{target}")["padding"] in ("pass", "fail")
    wrong = searched(version).wrong(f"torchrl/{target}")
    return any("padding" in finding.checks and not finding.settings for finding in wrong)


@pytest.mark.parametrize(
    ("target", "output", "check", "settings", "broken", "sound"),
    [
        ("grpo", "loss_objective", "value", {"clip_epsilon": 0.1}, "0.10.0", "0.11.1"),
        ("grpo", "loss_objective", "empty", {}, "0.13.2", "0.13.3"),
        ("grpo", "loss_objective", "runs", {}, "0.14.0", "0.14.1"),
        ("dapo", "loss_objective", "runs", {}, "0.13.3", "0.14.1"),
        ("dapo", "loss_objective", "runs", {}, "0.14.0", "0.14.1"),
        ("mc_advantage", "advantage", "ties", {}, "0.14.1", "0.15.0"),
        ("grpo", "loss_objective", "value", {"reduction": "sum"}, "0.11.1", "0.10.0"),
    ],
)
def test_a_fault_is_found_only_where_it_is(target, output, check, settings, broken, sound):
    assert found(broken, target, output, check, **settings)
    assert not found(sound, target, output, check, **settings)


@pytest.mark.parametrize("version", ["0.10.0", "0.11.1", "0.13.2", "0.13.3", "0.14.0", "0.14.1"])
def test_both_kl_terms_are_padded_in_every_release(version):
    assert found(version, "grpo", "loss_kl_to_ref", "padding")
    assert found(version, "grpo", "loss_kl_to_inference", "padding")


@pytest.mark.parametrize("target", MASKED_IN_0_14)
def test_most_losses_ignored_the_mask_until_0_14_0(target):
    assert ignores_the_mask("0.13.3", target)
    assert not ignores_the_mask("0.14.0", target)


def test_behaviour_cloning_fails_padding_on_0_13_3_and_passes_on_0_14_0():
    assert searched("0.13.3").outcomes("torchrl/bc")["padding"] == "fail"
    assert searched("0.14.0").outcomes("torchrl/bc")["padding"] == "pass"


@pytest.mark.parametrize("target", MASKED_IN_0_15)
def test_iql_and_cql_ignored_the_mask_until_0_15_0(target):
    assert ignores_the_mask("0.14.1", target)
    assert not ignores_the_mask("0.15.0", target)


def test_the_temperature_is_trained_on_0_14():
    assert [f.summary for f in searched("0.14.0").wrong() if f.output == "loss_alpha"] == []


def test_every_target_fits_the_oldest_release():
    oldest = searched(OLDEST)
    assert len(oldest.checked) >= 30
    assert found(OLDEST, "sft", "loss_kl_to_ref", "padding")
    assert not found(OLDEST, "sft", "loss_sft", "value")
    assert oldest.wrong("torchrl/llm/token_advantages")
    for sound in ("llm/padded", "llm/unpadded", "minor_sft", "mc_advantage"):
        assert not oldest.wrong(f"torchrl/{sound}")


def test_distillation_is_sound_in_its_first_release():
    assert searched("0.14.0").outcomes("torchrl/distillation")["gradient"] == "pass"
    assert not searched("0.14.0").wrong("torchrl/distillation")
