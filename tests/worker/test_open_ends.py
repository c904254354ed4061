"""What a new kind of target may bring: regimes, transformations, steps and its own gradients."""

import multiprocessing
from dataclasses import replace
from functools import partial

import pytest
import stateful_upstream
import torch
from doc_examples import ROOT
from in_process import check, outcomes, remote, subject_of, wrong
from script_runs import run_scripts

from rlparity.api import Claim, Release, Target, with_gradients
from rlparity.families import Family, Field
from rlparity.families.case import Variant
from rlparity.families.transformations import Transformations
from rlparity.host.runs.drawing import draw_recipes
from rlparity.model.recipe import Recipe
from rlparity.model.requests import CheckTarget, Plan, ReplayWitness, UpstreamSource
from rlparity.references import BehaviourCloning
from rlparity.worker.cases.generate import build_case
from rlparity.worker.handlers.check import check_target
from rlparity.worker.handlers.replay import replay_witness
from rlparity.worker.handlers.upgrade import compare
from rlparity.worker.targets.loading import load_suite


def draw_heights(draw):
    level = {"low": 1.0, "high": 1000.0}[draw.regime("terrain", ["low", "high"])]
    return level * (1 + draw.uniform(*draw.slots))


class Mirroring(Transformations):
    def reordered(self, case):
        flipped = {name: tensor.flip(1) for name, tensor in case.tensors.items()}
        return Variant("mirrored", case.having(**flipped).call())


def terrain(*regimes, **more):
    """A family that shares no field with the built-in ones."""
    recipes = [Recipe(own=(("terrain", each),)) for each in regimes]
    return Family("terrain", [Field("heights", draw_heights, filler=(0, 1))], recipes, **more)


def total(batch, settings):
    return batch.heights.where(batch.mask, 0).sum()


def test_a_familys_own_regime_is_fixed_by_a_recipe_or_else_drawn():
    subject = subject_of(Target(run=total, family=terrain()))

    def levels(recipes):
        cases = (build_case(subject, replace(each, empty="none"), {}) for each in recipes)
        return {bool(case.tensors["heights"].max() > 2) for case in cases}

    drawn = draw_recipes(0, 12)
    assert levels(drawn) == {False, True}
    assert levels(replace(each, own=(("terrain", "low"),)) for each in drawn) == {False}


@pytest.mark.parametrize(("regime", "found"), [("low", []), ("high", [["padding"]])])
def test_a_fault_in_a_familys_own_regime_is_found_there(regime, found):
    def padded_when_high(batch, settings):
        return total(batch, settings) / (batch.mask.numel() if total(batch, settings) > 500 else 1)

    checked = check(Target(run=padded_when_high, family=terrain(regime)), cases=0)
    assert [finding.checks for finding in wrong(checked)] == found


def test_a_familys_own_transformation_takes_the_place_of_the_usual_one():
    def later_tokens_weigh_more(batch, settings):
        return (batch.heights.where(batch.mask, 0) * batch.mask.cumsum(1)).sum()

    target = Target(run=later_tokens_weigh_more, family=terrain("low"))
    assert wrong(check(target, cases=0)) == []
    mirrored = replace(target, family=terrain("low", transformations=Mirroring))
    (finding,) = wrong(check(mirrored, cases=0))
    assert (finding.checks, finding.witness.exhibits[1].label) == (["order"], "mirrored")


def test_a_change_in_state_is_found_and_shrinks_to_two_steps():
    old, new = (
        subject_of(stateful_upstream.with_state(partial(stateful_upstream.scaled, decay=decay)))
        for decay in (0.5, 0.9)
    )
    plan = Plan(seed=0, recipes=[])
    assert compare(remote(old), old, plan).changes == []
    (change,) = compare(remote(old), new, plan).changes
    assert (len(change.witness.case.earlier), change.witness.tokens) == (1, 1)


def test_a_fault_in_a_later_step_is_replayed_and_gets_a_script():
    release = Release(name="stateful", version="1", number=(1,))
    suite = load_suite(UpstreamSource(release=release, adapter="stateful_upstream", packages=[]))
    checked = check_target(
        suite, CheckTarget(target="stateful/padded", plan=Plan(seed=0, recipes=[]))
    )
    (finding,) = wrong(checked)
    assert (finding.checks, len(finding.witness.case.earlier)) == (["padding"], 1)
    request = ReplayWitness(target=finding.target, output="loss", witness=finding.witness)
    assert replay_witness(suite, request).same_outputs
    (ending,) = run_scripts([finding.script], PYTHONPATH=str(ROOT / "tests"))
    assert ending.error == "AssertionError: the two calls differ"


def _share(mask, logp, tokens):
    """One rank's value and gradient, worked out by hand on plain lists."""
    valid = [
        x for row, keep in zip(logp, mask, strict=True) for x, m in zip(row, keep, strict=True) if m
    ]
    count = tokens or max(len(valid), 1)
    return -sum(valid) / count, [[-m / count for m in row] for row in mask]


@pytest.fixture(scope="module")
def ranks():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        yield pool


@pytest.mark.parametrize(("own_count", "split"), [(False, "pass"), (True, "fail")])
def test_gradients_from_other_processes_are_judged_like_any(ranks, own_count, split):
    def step(step, settings):
        batches = [batch for rank in step for batch in rank]
        tokens = 0 if own_count else max(sum(int(batch.mask.sum()) for batch in batches), 1)
        shares = ranks.starmap(
            _share, [(b.mask.tolist(), b.logp.tolist(), tokens) for b in batches]
        )
        pairs = [(b.logp, torch.tensor(g)) for b, (_, g) in zip(batches, shares, strict=True)]
        return {"loss": with_gradients(torch.tensor(sum(value for value, _ in shares)), pairs)}

    claims = {"loss": Claim(BehaviourCloning(aggregation="token_mean"))}
    found = outcomes(check(Target(run_step=step, ranks=True, claims=claims), cases=0))
    assert [found[name] for name in ("gradient", "poison", "split")] == ["pass", "pass", split]
