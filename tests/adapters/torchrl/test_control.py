"""What the search finds in torchrl's control losses and value estimators, release by release."""

import json
from functools import cache

import pytest
from live import run_check, run_in_overlay

from rlparity.adapters.torchrl.control import BUILDERS

MASKED_IN_0_14 = ("bc", "clip_ppo", "a2c", "reinforce", "sac", "ddpg", "td3", "gail", "dt")
MASKED_IN_0_15 = ("iql", "cql")
WRONG_ON_THE_PIN = {
    ("clip_ppo", "loss_objective", ("normalize_advantage",)),
    ("cql_lagrange", "loss_alpha_prime", ("reduction",)),
    ("discrete_cql", "loss_qvalue", ()),
    ("discrete_sac", "loss_qvalue", ("skip_done_states",)),
    ("gail", "loss", ()),
    ("gail", "loss", ("use_grad_penalty",)),
    ("kl_penalty_ppo", "beta", ()),
    ("kl_penalty_ppo", "loss_objective", ()),
    ("sac", "loss_actor", ("skip_done_states",)),
    ("td3_bc", "loss_actor", ()),
    ("value/gae", "advantage", ("gamma",)),
    ("value/gae", "advantage", ("lmbda",)),
    ("value/td1", "advantage", ("gamma",)),
    ("value/td_lambda", "advantage", ("gamma",)),
    ("value/td_lambda", "advantage", ("lmbda",)),
    ("value/vtrace", "advantage", ()),
    ("value/vtrace", "value_target", ()),
}
COVERAGE = """
import json

from rlparity.adapters.torchrl.control import control_catalogue
from rlparity.api import Release

catalogue = control_catalogue(Release(name="torchrl", version="0.15.0", number=(0, 15, 0)))
targets = [build() for build in catalogue.targets.values()]
print(json.dumps({
    "registered": catalogue.registered,
    "covered": [name for target in targets for name in target.covers],
    "left_out": list(catalogue.left_out),
    "referenced": all(c.reference for target in targets for c in target.claims.values()),
}))
"""


@cache
def whole_run(version):
    return run_check(f"torchrl=={version}", "--cases", 0)


def control(items):
    """The findings or results that are about these targets, and not about language models."""
    names = {name for names in BUILDERS.values() for name in names}
    return [x for x in items if x.target.removeprefix("torchrl/").removeprefix("value/") in names]


def wrong(run):
    return {
        (finding.target.removeprefix("torchrl/"), finding.output, tuple(finding.settings))
        for finding in control(run.findings)
        if finding.severity == "wrong"
    }


def ignoring_the_mask(version):
    return {
        finding.target.removeprefix("torchrl/")
        for finding in whole_run(version).findings
        if finding.severity == "wrong" and "padding" in finding.checks and not finding.settings
    }


@pytest.mark.live
def test_every_class_of_the_pin_has_a_target_with_references_or_a_reason():
    found = json.loads(run_in_overlay("torchrl", COVERAGE).splitlines()[-1])
    assert {*found["covered"], *found["left_out"]} == set(found["registered"])
    assert not set(found["covered"]) & set(found["left_out"])
    assert found["referenced"]


@pytest.mark.live
@pytest.mark.parametrize("name", ["clip_ppo", "td3", "value/"])
def test_the_search_tells_sound_from_faulty_on_the_pin(name):
    run = run_check("torchrl", "--cases", 0, "-k", f"torchrl/{name}")
    assert run.complete
    assert wrong(run) == {fault for fault in WRONG_ON_THE_PIN if fault[0].startswith(name)}


@pytest.mark.history
def test_only_the_known_faults_are_wrong_on_the_pin():
    assert wrong(whole_run("0.15.0")) == WRONG_ON_THE_PIN


@pytest.mark.history
def test_most_losses_ignored_the_mask_until_0_14_0():
    assert ignoring_the_mask("0.13.3") >= set(MASKED_IN_0_14)
    assert not ignoring_the_mask("0.14.0") & set(MASKED_IN_0_14)


@pytest.mark.history
def test_iql_and_cql_ignored_the_mask_until_0_15_0():
    assert ignoring_the_mask("0.14.0") >= set(MASKED_IN_0_15)
    assert not ignoring_the_mask("0.15.0") & set(MASKED_IN_0_15)


@pytest.mark.history
@pytest.mark.parametrize("version", ["0.10.0", "0.13.3", "0.14.0"])
def test_the_adapter_fits(version):
    results = control(whole_run(version).results)
    assert len({result.target for result in results}) >= 25
    assert [(r.target, r.reason) for r in results if r.outcome == "error"] == []
