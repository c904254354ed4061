import json
from math import log
from pathlib import Path

import pytest
from live import run_in_overlay
from reference_cases import value
from release_runs import search

from rlparity.host.limits import DEFAULT_CASES
from rlparity.references import DPPO
from rlparity.references.policy.dppo import ProbabilityGated
from rlparity.references.policy.taught import RatioGated

# Recorded from the real code: one token, of probability 0.6 at inference and 0.3 now, with A = 1.
RECORDED = {"v0.4.0": 0.601986, "v0.5.0": 0.000480, "v0.6.0": -0.499520, "v0.8.0": -0.499520}
GATE = {"mask_low": 0.2, "mask_high": 0.2, "kl_tau": 1e-3, "aggregation": "token_mean"}
REFERENCES = {
    "v0.4.0": RatioGated(
        token_low=0.125,
        token_high=8.0,
        geometric_low=0.1,
        geometric_high=10.0,
        row_low=0.0,
        row_high=100.0,
        aggregation="token_mean",
    ),
    "v0.5.0": ProbabilityGated(**GATE),
    "v0.6.0": DPPO(**GATE),
}
ONE_TOKEN = Path(__file__).parent / "beside" / "one_token.py"


@pytest.mark.parametrize("version", REFERENCES)
def test_each_eras_reference_gives_the_recorded_loss(version):
    case = {"logp": [[log(0.3)]], "old_logp": [[log(0.6)]], "advantages": [[1.0]]}
    assert value(REFERENCES[version], case) == pytest.approx(RECORDED[version], abs=1e-6)


@pytest.mark.history
@pytest.mark.parametrize("version", RECORDED)
def test_each_release_still_gives_the_recorded_loss(version):
    printed = run_in_overlay(f"prime-rl=={version}", ONE_TOKEN).splitlines()[-1]
    assert json.loads(printed) == pytest.approx(RECORDED[version], abs=1e-6)


@pytest.mark.history
@pytest.mark.parametrize("version", ["v0.4.0", "v0.5.0", "v0.6.0", "v0.7.0"])
def test_every_function_of_a_past_release_runs_and_matches_its_claim(version):
    searched = search(f"prime-rl=={version}", cases=10)
    functions = [info.id for info in searched.targets if not info.is_step]
    assert {searched.outcomes(each)["value"] for each in functions} == {"pass"}
    # Each release's length penalty scales with the reward, and so is a bonus below 0.
    assert [f.checks for f in searched.wrong()] == [["monotone"]] * (version != "v0.4.0")
    assert all(min(f.witness.case.batch["rewards"]) < 0 for f in searched.wrong())
    assert [e.name for e in searched.coverage if "no working target" in (e.reason or "")] == []


@pytest.mark.power
def test_the_default_loss_of_the_pin_is_sound_on_each_of_20_seeds():
    searched = search("prime-rl", ["prime-rl/loss/default"], seeds=range(20), cases=DEFAULT_CASES)
    results = [result for each in searched.checked for result in each.results]
    assert [result.outcome for result in results if result.check == "gradient"] == ["pass"] * 20
    assert [finding.summary for finding in searched.wrong()] == []
