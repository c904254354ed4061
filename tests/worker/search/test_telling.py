"""A setting is tried on a case that can show its effect."""

import pytest
import torch
from in_process import capped, check, outcomes, subject_of, wrong
from quality.loss_parts import token_mean

from rlparity.api import Claim, Option, Target
from rlparity.model.recipe import Recipe
from rlparity.references import PPO, BehaviourCloning, Scaled
from rlparity.worker.cases import schedule
from rlparity.worker.cases.schedule import Planned
from rlparity.worker.rule.trial import Examiner
from rlparity.worker.search.telling import TellingCases

HIGH = {"high": Option(0.2, [0.28])}


def gated(batch, settings):
    return -batch.logp.where(batch.mask, 0).sum() * (len(batch.mask) == 5)


def clipped(settings):
    return PPO(clip_low=0.2, clip_high=settings["high"], aggregation="token_sum")


def run_for(planned, claim, run=gated):
    """The trials that are run, and what is named as left out."""
    target = Target(run=run, claims={"loss": Claim(claim)}, options=HIGH)
    telling = TellingCases(Examiner(subject_of(target)))
    return [build() for build in telling.of(planned)], telling.left_out


def about_high(*ratios):
    first, *spares = (Recipe(rows=5, ratios=each) for each in ratios)
    return Planned(first, {"high": 0.28}, spares=spares, about="high")


@pytest.mark.parametrize(
    ("claim", "spares", "taken"),
    [(None, [3, 5, 6], 5), (None, [3], 2), (BehaviourCloning(aggregation="token_sum"), [5], 2)],
)
def test_a_steps_one_case_is_the_first_that_trains(claim, spares, taken):
    planned = Planned(Recipe(rows=2), {}, spares=[Recipe(rows=n) for n in spares])
    assert [len(each.case.mask) for each in run_for(planned, claim)[0]] == [taken]


@pytest.mark.parametrize(("spares", "taken"), [(["zero", "spread"], "spread"), (["zero"], "tiny")])
def test_a_bound_is_tried_where_it_acts_or_else_is_named(spares, taken):
    (trial,), left_out = run_for(about_high("tiny", *spares), clipped)
    assert trial.case.recipe.ratios == taken
    assert ["high=0.28" in each for each in left_out] == [True] * (taken == "tiny")


@pytest.mark.parametrize(
    ("under", "taken"), [({0.28}, ["zero", "spread"]), ({0.2, 0.28}, ["spread"])]
)
def test_a_spare_that_only_the_setting_breaks_is_judged_too(under, taken):
    def run(batch, settings):
        if settings["high"] in under and (batch.logp == batch.old_logp)[batch.mask].all():
            raise ZeroDivisionError("no token moved")
        return gated(batch, settings)

    trials, _ = run_for(about_high("tiny", "zero", "zero", "spread"), clipped, run)
    assert [each.case.recipe.ratios for each in trials] == taken


def test_a_steps_one_case_is_moved_off_an_edge():
    at_one = PPO(clip_low=0.0, clip_high=0.0, aggregation="token_sum")
    on_policy = Recipe(rows=5, ratios="zero")
    for spares in ([], [on_policy]):
        (trial,), _ = run_for(Planned(on_policy, {}, spares=spares), at_one)
        assert trial.is_on_an_edge == (not spares)


@pytest.mark.parametrize("is_ignored", [False, True])
def test_a_value_that_acts_only_beside_another_is_tried_with_it(monkeypatch, is_ignored):
    def run(batch, settings):
        ratio, gain = (batch.logp - batch.old_logp).where(batch.mask, 0).exp(), batch.advantages
        high = 0.2 if is_ignored else settings["high"]
        loss = -torch.minimum(ratio * gain, ratio.clamp(0.8, 1 + high) * gain)
        return settings["weight"] * token_mean(loss, batch.mask)

    def claim(settings):
        ppo = PPO(clip_low=0.2, clip_high=settings["high"], aggregation="token_mean")
        return Scaled(inner=ppo, factor=settings["weight"])

    monkeypatch.setattr(schedule, "_combinations", lambda _: [])
    options = HIGH | {"weight": Option(0.0, [0.5])}
    checked = check(Target(run=run, claims={"loss": Claim(claim)}, options=options), cases=0)
    assert [each.settings for each in wrong(checked)] == [
        {"high": 0.28, "weight": 0.5}
    ] * is_ignored
    assert checked.info.not_checked == []


@pytest.mark.parametrize("is_ignored", [False, True])
def test_the_fixed_cases_judge_a_bound_that_the_first_of_them_do_not_meet(is_ignored):
    def run(batch, settings):
        ratio, gain = (batch.logp - batch.old_logp).where(batch.mask, 0).exp(), batch.advantages
        loss = -torch.minimum(ratio * gain, ratio.clamp(0.8, 1.2) * gain)
        cap = -gain * (1e4 if is_ignored else settings["cap"])
        return token_mean(loss.where(gain >= 0, torch.minimum(loss, cap)), batch.mask)

    target = Target(run=run, claims={"loss": Claim(capped)}, options={"cap": Option(1e4, [1e9])})
    checked = check(target, cases=0)
    assert [each.settings for each in wrong(checked)] == [{"cap": 1e9}] * is_ignored
    assert outcomes(checked)["effect"] == ("fail" if is_ignored else "pass")
