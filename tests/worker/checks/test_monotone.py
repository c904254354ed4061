"""A better rollout never gets a lower advantage, whatever the claimed formula says."""

from dataclasses import replace

import pytest
import torch
from in_process import check, outcomes, wrong
from quality.loss_parts import by_group

from rlparity.api import Claim, Target
from rlparity.families import GROUPS
from rlparity.families.field import Field
from rlparity.model.recipe import Recipe
from rlparity.references.advantages.shaping import LengthPenalisedAdvantage

CLAIM = Claim(LengthPenalisedAdvantage(coefficient=1.0, max_length=100))


def penalised(scale):
    def run(batch, settings):
        rewards, lengths = batch.rewards.double(), batch.mask.sum(1)
        same = (batch.group[:, None] == batch.group).double()
        mean = same / same.sum(1, keepdim=True)
        shaped = rewards - scale(mean @ rewards) * lengths / 100
        return {"advantages": shaped - mean @ shaped}

    return Target(run=run, claims={"advantages": CLAIM}, family=GROUPS)


def test_a_penalty_that_turns_into_a_bonus_is_wrong_though_its_reference_agrees():
    checked = check(penalised(lambda mean: mean), cases=0)
    assert outcomes(checked)["value"] == "pass"
    assert [finding.checks for finding in wrong(checked)] == [["monotone"]]


def test_a_penalty_that_keeps_its_sign_holds_the_law():
    assert outcomes(check(penalised(abs), cases=0))["monotone"] == "pass"


@pytest.mark.parametrize(
    ("output", "outcome"), [("advantages", "fail"), ("cost", "not_applicable")]
)
def test_only_advantages_must_rise_with_the_reward(output, outcome):
    def falling(batch, settings):
        return {output: by_group(batch, lambda r: r.mean() - r)}

    target = Target(run=falling, claims={output: Claim()}, family=GROUPS)
    assert outcomes(check(target, cases=0))["monotone"] == outcome


def test_whitening_may_lower_a_rows_largest_advantage_while_another_rises():
    def whitened(batch, settings):
        earlier = torch.zeros(batch.mask.shape, dtype=batch.rewards.dtype)
        earlier[:, 0] = 3.0
        earlier[:, -1] += 1 + by_group(batch, lambda rewards: rewards)
        return {"advantages": (earlier - earlier.mean()) / (earlier.std(correction=0) + 1e-6)}

    recipes = [Recipe(rows=2, width=3, layout="full", rewards="binary")]
    target = Target(
        run=whitened, claims={"advantages": Claim()}, family=replace(GROUPS, recipes=recipes)
    )
    assert outcomes(check(target, cases=0))["monotone"] == "pass"


@pytest.mark.parametrize(("sign", "outcome"), [(1, "pass"), (-1, "fail")])
def test_two_rewards_that_are_standardised_apart_are_judged_one_at_a_time(sign, outcome):
    def standardised(x):
        return (x - x.mean()) / (x.std() + 1e-4) if len(x) > 1 else 0 * x

    def decoupled(batch, settings):
        first = by_group(batch, standardised)
        return {"advantages": standardised(sign * first + standardised(batch.second_rewards))}

    def given(name, *values):
        return Field(name, lambda _: torch.tensor(values), axis="row")

    family = GROUPS.having(
        given("group", 0, 0, 0),
        given("rewards", 1.0, 1.0, 0.0),
        given("second_rewards", 1.0, 0.0, 1.0),
    )
    family = replace(family, recipes=[Recipe(rows=3, width=1, layout="full")])
    target = Target(run=decoupled, claims={"advantages": Claim()}, family=family)
    assert outcomes(check(target, cases=0))["monotone"] == outcome
