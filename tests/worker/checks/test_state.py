"""`steps` holds a target's state to its reference's, over a few calls and over hundreds."""

from dataclasses import replace

import torch
from in_process import check, outcomes, wrong

from rlparity.api import Claim, Domain, Target
from rlparity.families import TOKENS
from rlparity.families.regimes import CONSECUTIVE_RECIPES
from rlparity.references.regularisers.controllers import ProportionalKL


def controller(stored=lambda beta, calls: beta, keeps_its_size=False):
    state = {}

    def run(batch, settings):
        beta = state["beta"] if batch.earlier_steps else 0.2
        drift = (batch.old_logp - batch.ref_logp).where(batch.mask, 0).double()
        kl = (drift.sum(1) / batch.mask.sum(1)).mean()
        state["rows"] = state["rows"] if keeps_its_size and batch.earlier_steps else len(drift)
        beta = beta * (1 + (kl / 0.1 - 1).clamp(-0.2, 0.2) * state["rows"] / 10)
        state["beta"] = stored(float(beta.detach()), batch.earlier_steps)
        return {"beta": torch.as_tensor(beta).detach()}

    return Target(
        run=run,
        claims={"beta": Claim(ProportionalKL(beta=0.2, target=0.1, horizon=10))},
        family=replace(TOKENS, recipes=CONSECUTIVE_RECIPES),
        domain=Domain(empty_rows=False),
        exempt={"purity": "it keeps state"},
    )


def test_a_sound_controller_passes():
    checked = check(controller(), cases=40)
    assert (outcomes(checked)["steps"], wrong(checked)) == ("pass", [])


def test_state_that_is_not_carried_over_shows_after_one_call():
    (finding,) = wrong(check(controller(lambda beta, calls: 0.2), cases=0))
    assert (finding.checks, len(finding.witness.case.earlier)) == (["steps"], 1)


def test_a_floor_that_takes_over_a_hundred_calls_to_reach_is_found():
    (finding,) = wrong(check(controller(lambda beta, calls: max(beta, 0.01)), cases=0))
    assert finding.checks == ["steps"]
    assert len(finding.witness.case.earlier) > 100


def test_a_batch_size_kept_from_the_first_call_shows_in_a_drawn_history():
    assert wrong(check(controller(keeps_its_size=True), cases=0)) == []
    (finding,) = wrong(check(controller(keeps_its_size=True), cases=40))
    assert (finding.checks, len(finding.witness.case.earlier)) == (["steps"], 1)


def test_a_crash_in_a_later_call_is_a_finding():
    finding = wrong(check(controller(lambda beta, calls: beta / (calls != 5)), cases=0))[0]
    assert (finding.checks, len(finding.witness.case.earlier)) == (["runs"], 5)
