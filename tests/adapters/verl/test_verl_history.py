from functools import cache

import pytest
from release_runs import search

pytestmark = pytest.mark.history

NORM = {"loss_agg_mode": "seq-mean-token-sum-norm"}
STANDING = [
    ("policy/geo_mean", "split", {}),
    ("advantage/rloo_vectorized", "twin", {}),
    ("policy/vanilla", "padding", NORM),
    ("entropy", "poison", {"loss_agg_mode": "seq-mean-token-sum"}),
    ("policy/vanilla", "empty", {}),
    ("advantage/gae", "runs", {}),
]
FIXED = [
    ("kl/loss", "runs", "0.7.1", "0.8.0"),
    ("advantage/optimal_token_baseline", "runs", "0.7.1", "0.8.0"),
    ("advantage/grpo_vectorized", "runs", "0.7.0", "0.7.1"),
    ("advantage/reinforce_plus_plus", "value", "0.8.0", "0.9.0"),
    ("value", "split", "0.8.0", "0.9.0"),
    ("distillation", "split", "0.8.0", "0.9.0"),
]
STOPS_AT_HOLES = {"advantage/reinforce_plus_plus": "reference"}
NO_DEVICE = {"advantage/grpo_vectorized": "runs"}
STILL_IN_THE_PIN = {
    "advantage/grpo_vectorized": "reference",
    "rollout_correction/ratio_rejection": "reference",
}
NO_BASELINES = {f"advantage/{tir}optimal_token_baseline": "runs" for tir in ("", "tir_")}
# For the first release of each era of the drivers or claims. The KL forms that raise end in "+".
COUNTS_ABSENT_WORDS = {"head/triton": "reference"}
BEFORE_0_7_1 = STOPS_AT_HOLES | COUNTS_ABSENT_WORDS
DEPARTING = {
    "0.5.0": BEFORE_0_7_1,
    "0.6.0": BEFORE_0_7_1 | NO_DEVICE | {"kl/estimate": "runs"},
    "0.6.1": BEFORE_0_7_1 | NO_DEVICE | {"kl/estimate": "runs"},
    "0.7.0": BEFORE_0_7_1 | NO_DEVICE | {"kl/loss": "runs"},
    "0.7.1": STOPS_AT_HOLES | STILL_IN_THE_PIN | NO_BASELINES | {"kl/loss": "runs"},
    "0.8.0": STOPS_AT_HOLES | STILL_IN_THE_PIN,
    "0.9.0": STILL_IN_THE_PIN,
}


@cache
def release(version):
    targets = {target for target, _, *versions in FIXED if version in versions}
    if version in ("0.8.0", "0.9.1"):
        targets |= {target for target, *_ in STANDING}
    if version in ("0.9.0", "0.9.1"):
        targets.add("policy/gspo")
    return search(f"verl=={version}", sorted(targets), sweep=version in DEPARTING)


@pytest.mark.parametrize("version", DEPARTING)
def test_in_every_era_only_the_faulty_targets_depart_from_their_claims(version):
    found = release(version)
    assert found.unfit == set()
    assert [entry.name for entry in found.coverage if entry.level == "laws"] == []
    assert found.departing == DEPARTING[version]


@pytest.mark.parametrize("version", ["0.8.0", "0.9.1"])
@pytest.mark.parametrize(("target", "check", "settings"), STANDING)
def test_a_standing_fault_is_found(version, target, check, settings):
    assert settings in release(version).failing(target, check)


@pytest.mark.parametrize(("target", "check", "faulty", "fixed"), FIXED)
def test_a_fault_is_gone_in_the_release_that_fixed_it(target, check, faulty, fixed):
    assert release(faulty).failing(target, check) != []
    assert release(fixed).failing(target, check) == []


def test_k3_with_k2s_gradient_is_what_raises_in_0_7_1():
    (finding,) = (
        f for f in release("0.7.1").findings if f.target == "verl/kl/loss" and f.checks == ["runs"]
    )
    assert {"kl_loss_type": "k3+"} in [finding.settings, *finding.also_with]


@pytest.mark.parametrize(("version", "token_mean"), [("0.9.0", False), ("0.9.1", True)])
def test_gspo_follows_the_default_mode_from_0_9_1(version, token_mean):
    found = release(version)
    (gspo,) = (target for target in found.targets if target.id == "verl/policy/gspo")
    assert ('"token_mean"' in gspo.claims[0].reference) == token_mean
    assert found.failing("policy/gspo", "gradient") == []


def test_the_default_policy_loss_is_sound_on_20_seeds():
    findings = search("verl==0.9.1", ["policy/vanilla"], seeds=range(20), cases=40).findings
    assert [f.settings for f in findings if f.severity == "wrong"] == [NORM] * 20
