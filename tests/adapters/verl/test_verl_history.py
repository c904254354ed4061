from functools import cache

import pytest

from rlparity.host.drawing import draw_recipes
from rlparity.model.requests import Plan

pytestmark = pytest.mark.history

# The first release of each era of the drivers or claims.
WHOLE = ("0.5.0", "0.6.0", "0.6.1", "0.7.0", "0.7.1", "0.8.0")
IN_PART = {
    "0.9.0": ("policy/gspo", "advantage/reinforce_plus_plus", "value", "distillation"),
    "0.9.1": (
        *("policy/vanilla", "policy/gspo", "policy/geo_mean"),
        *("advantage/gae", "advantage/rloo_vectorized", "entropy"),
    ),
}
NORM = {"loss_agg_mode": "seq-mean-token-sum-norm"}


@pytest.fixture(scope="module")
def release(search_verl):
    return cache(lambda version: search_verl(version, IN_PART.get(version, ())))


def failing(found, target, check):
    """The settings of each finding, notes apart, in which the target fails that check."""
    results = [r for r in found.results if (r["target"], r["check"]) == (f"verl/{target}", check)]
    assert [result["outcome"] for result in results] in (["pass"], ["fail"])
    return [
        finding["settings"]
        for finding in found.findings
        if finding["target"] == f"verl/{target}"
        and finding["severity"] != "note"
        and check in finding["checks"]
    ]


@pytest.mark.parametrize("version", WHOLE)
def test_the_adapter_fits_every_era(release, version):
    found = release(version)
    assert [target["id"] for target in found.targets if target["broken"]] == []
    assert [result for result in found.results if result["outcome"] == "error"] == []
    assert [entry["name"] for entry in found.coverage if entry["level"] == "laws"] == []


@pytest.mark.parametrize("version", ["0.8.0", "0.9.1"])
@pytest.mark.parametrize(
    ("target", "check", "settings"),
    [
        ("policy/geo_mean", "split", {}),
        ("advantage/rloo_vectorized", "twin", {}),
        ("policy/vanilla", "padding", NORM),
        ("entropy", "poison", {"loss_agg_mode": "seq-mean-token-sum"}),
        ("policy/vanilla", "empty", {}),
        ("advantage/gae", "runs", {}),
    ],
)
def test_a_standing_fault_is_found(release, version, target, check, settings):
    assert settings in failing(release(version), target, check)


@pytest.mark.parametrize(
    ("target", "check", "faulty", "fixed"),
    [
        ("kl/loss", "runs", "0.7.1", "0.8.0"),
        ("advantage/optimal_token_baseline", "runs", "0.7.1", "0.8.0"),
        ("advantage/grpo_vectorized", "runs", "0.7.0", "0.7.1"),
        ("advantage/reinforce_plus_plus", "value", "0.8.0", "0.9.0"),
        ("value", "split", "0.8.0", "0.9.0"),
        ("distillation", "split", "0.8.0", "0.9.0"),
    ],
)
def test_a_fault_is_gone_in_the_release_that_fixed_it(release, target, check, faulty, fixed):
    assert failing(release(faulty), target, check) != []
    assert failing(release(fixed), target, check) == []


@pytest.mark.parametrize(("version", "token_mean"), [("0.9.0", False), ("0.9.1", True)])
def test_gspo_follows_the_default_mode_from_0_9_1(release, version, token_mean):
    found = release(version)
    (gspo,) = (target for target in found.targets if target["id"] == "verl/policy/gspo")
    assert ('"token_mean"' in gspo["claims"][0]["reference"]) == token_mean
    assert failing(found, "policy/gspo", "gradient") == []


def test_the_default_policy_loss_is_sound_on_20_seeds(search_verl):
    plans = [Plan(seed=n, recipes=draw_recipes(n, 40), illustrate=False) for n in range(20)]
    findings = search_verl("0.9.1", ["policy/vanilla"], plans).findings
    assert [f["settings"] for f in findings if f["severity"] == "wrong"] == [NORM] * 20
