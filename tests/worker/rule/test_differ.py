"""Properties of the one rule, on drawn cases."""

import math
import random
from dataclasses import replace
from typing import get_args

import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from in_process import check, outcomes, subject_of
from quality.loss_parts import ppo_claim, ppo_terms, token_mean

from rlparity.api import Claim, Target
from rlparity.families.case import Measurement
from rlparity.model import recipe as regimes
from rlparity.worker.rule.differ import differ
from rlparity.worker.rule.trial import Examiner
from rlparity.worker.sides.local import LocalSide
from rlparity.worker.sides.stored import from_numbers, to_numbers

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)
RECIPES = st.builds(
    regimes.Recipe,
    rows=st.integers(1, 9),
    width=st.integers(1, 12),
    layout=st.sampled_from(get_args(regimes.Layout)),
    ratios=st.sampled_from(["small", "zero", "tiny", "spread", "token"]),
    advantages=st.sampled_from(get_args(regimes.Advantages)),
    dtype=st.sampled_from(["float32", "float64"]),
    seed=st.integers(0, 2**31),
)


def ppo(batch, settings):
    return token_mean(ppo_terms(batch), batch.mask)


def examiner(claim):
    return Examiner(subject_of(Target(run=ppo, claims={"loss": Claim(claim)})))


TRIALS = st.builds(
    lambda claim, recipe: examiner(claim).trial(recipe, {}),
    st.sampled_from([ppo_claim(), None]),
    RECIPES,
)


def seen_in(trial):
    return trial.base.outputs["loss"]


def with_gradient(seen, place, entry):
    gradient = seen.gradients["logp"].clone()
    gradient[tuple(place)] = entry
    return replace(seen, gradients={"logp": gradient})


@quick
@given(TRIALS)
def test_another_order_of_summation_in_another_precision_is_no_difference(trial):
    def by_columns(batch, settings):
        return (ppo_terms(batch).float() / batch.mask.sum()).flip(1).sum(0).sum()

    other = LocalSide(subject_of(Target(run=by_columns)))(trial.case.call()).outputs["loss"]
    assert differ(trial, "loss", seen_in(trial), other) is None
    assert differ(trial, "loss", other, seen_in(trial)) is None


@quick
@given(TRIALS)
def test_a_target_does_not_differ_from_its_reference_or_its_stored_numbers(trial):
    seen = seen_in(trial)
    for other in filter(None, [trial.predicted("loss"), from_numbers(to_numbers(seen))]):
        assert differ(trial, "loss", seen, other) is None


@quick
@given(TRIALS, st.sampled_from([-1, 1]))
def test_a_hundredth_of_the_scale_differs_whichever_side_has_it(trial, sign):
    seen = seen_in(trial)
    terms = trial.base.call.tensors["advantages"].abs().max() + trial.ruler.own_scale(seen)
    moved = replace(seen, value=seen.value + sign * 0.01 * terms)
    assert differ(trial, "loss", seen, moved).aspect == "value"
    assert differ(trial, "loss", moved, seen).aspect == "value"
    assert differ(trial, "loss", seen, moved, "gradient") is None


@quick
@given(TRIALS, st.data())
def test_one_wrong_slot_of_the_gradient_differs_even_in_the_padding(trial, data):
    seen, slots = seen_in(trial), torch.ones_like(trial.case.mask).nonzero().tolist()
    place = data.draw(st.sampled_from(slots))
    entry = seen.gradients["logp"][tuple(place)] + 0.01 * trial.ruler.own_scale(seen)
    found = differ(trial, "loss", seen, with_gradient(seen, place, entry))
    assert (found.aspect, found.field, found.broken) == ("gradient", "logp", None)


@quick
@given(TRIALS, st.sampled_from([math.nan, math.inf, -math.inf]), st.booleans())
def test_a_non_finite_number_differs_from_any_finite_one_and_not_from_itself(trial, bad, in_value):
    seen = seen_in(trial)
    broken = with_gradient(seen, (0, 0), bad)
    if in_value:
        broken = Measurement(torch.tensor(bad, dtype=torch.float64), seen.gradients)
    assert differ(trial, "loss", seen, broken).broken == "theirs"
    assert differ(trial, "loss", broken, seen).broken == "ours"
    assert differ(trial, "loss", broken, broken) is None


@quick
@given(RECIPES)
def test_a_huge_reference_excuses_nothing_between_two_sides_that_are_far_from_it(recipe):
    recipe = replace(recipe, ratios="row", magnitude=18.0, advantages="negative")
    trial = examiner(ppo_claim()).trial(recipe, {})
    assume(trial.predicted("loss").value > 1e5)

    def capped(at):
        target = Target(
            run=lambda b, s: ppo(b, s).clamp(max=at), claims=trial.subject.target.claims
        )
        return Examiner(subject_of(target)).trial(recipe, {})

    ours = capped(10)
    assert differ(ours, "loss", seen_in(ours), seen_in(capped(11))).aspect == "value"


def test_a_gradient_that_differs_from_call_to_call_is_not_put_down_to_rounding():
    """As when a hand-written backward pass reads memory that is not its own."""
    garbage = random.Random(0)

    def run(batch, settings):
        logp = batch.logp.where(batch.mask, 0)
        stray = (logp - logp.detach()).sum() * garbage.uniform(-1e6, 1e6)
        return logp.sum() / batch.mask.sum().clamp(min=1) + stray

    assert outcomes(check(Target(run=run), cases=0))["purity"] == "fail"
