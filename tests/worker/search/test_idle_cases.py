"""A setting is tried on a case that can show its effect on the gradient."""

import pytest
from in_process import subject_of

from rlparity.api import Claim, Option, Target
from rlparity.model.recipe import Recipe
from rlparity.model.requests import Plan
from rlparity.references import PPO, BehaviourCloning
from rlparity.worker.cases.schedule import Planned
from rlparity.worker.diagnosis.triage import CheckSearch
from rlparity.worker.rule.trial import Examiner


def gated(batch, settings):
    return -batch.logp.where(batch.mask, 0).sum() * (len(batch.mask) == 5)


@pytest.mark.parametrize(
    ("claim", "spares", "taken"),
    [(None, [3, 5, 6], 5), (None, [3], 2), (BehaviourCloning(aggregation="token_sum"), [5], 2)],
)
def test_which_case_is_taken(claim, spares, taken):
    subject = subject_of(Target(run=gated, claims={"loss": Claim(claim)}))
    search = CheckSearch(Examiner(subject), Plan(seed=0, recipes=[]))
    planned = Planned(Recipe(rows=2), {}, spares=[Recipe(rows=n) for n in spares])
    assert len(search.telling_trial(planned).case.mask) == taken


@pytest.mark.parametrize(("spares", "taken"), [(["zero", "spread"], "spread"), (["zero"], "tiny")])
def test_a_bound_is_tried_where_it_acts_or_else_is_named(spares, taken):
    def claim(settings):
        return PPO(clip_low=0.2, clip_high=settings["high"], aggregation="token_sum")

    options = {"high": Option(0.2, [0.28])}
    subject = subject_of(Target(run=gated, claims={"loss": Claim(claim)}, options=options))
    search = CheckSearch(Examiner(subject), Plan(seed=0, recipes=[]))
    first, *others = (Recipe(rows=5, ratios=each) for each in ("tiny", *spares))
    trial = search.telling_trial(Planned(first, {"high": 0.28}, spares=others, about="high"))
    assert trial.case.recipe.ratios == taken
    assert ["high=0.28" in each for each in search.left_out] == [True] * (taken == "tiny")


def test_a_settings_one_case_is_moved_off_an_edge():
    clipped = PPO(clip_low=0.0, clip_high=0.0, aggregation="token_sum")
    subject = subject_of(Target(run=gated, claims={"loss": Claim(clipped)}))
    search = CheckSearch(Examiner(subject), Plan(seed=0, recipes=[]))
    on_policy = Recipe(rows=5, ratios="zero")
    assert search.telling_trial(Planned(on_policy, {})).is_on_an_edge
    assert not search.telling_trial(Planned(on_policy, {}, spares=[on_policy])).is_on_an_edge
