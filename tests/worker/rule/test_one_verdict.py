"""Two losses get one verdict as twins, as two versions and through `equal_to`."""

from functools import partial

import pytest
import torch
from in_process import check, outcomes, remote, subject_of

from rlparity.api import Catalogue, Target, Twin, declaration, equal_to
from rlparity.families import GROUPS
from rlparity.host.runs.drawing import draw_recipes
from rlparity.model.requests import CheckTarget, FileSource, Plan
from rlparity.worker.handlers.check import check_target
from rlparity.worker.handlers.upgrade import compare
from rlparity.worker.targets.loading import Suite

MEANS = {
    "mean": lambda rewards: rewards.mean(),
    "sum of shares": lambda rewards: (rewards / len(rewards)).sum(),
    "median": lambda rewards: rewards.median(),
}
CASES = 10


def grpo(mean, batch, settings=None):
    """On policy: its value is 0, and all its signal is in the gradient."""
    advantages = torch.zeros_like(batch.rewards)
    for rows in (batch.group == group for group in batch.group.unique()):
        if len(rewards := batch.rewards[rows]) > 1:
            advantages[rows] = (rewards - MEANS[mean](rewards)) / (rewards.std() + 1e-6)
    ratio = (batch.logp - batch.logp.detach()).where(batch.mask, 0).exp() * batch.mask
    return {"loss": -(advantages * ratio.sum(1) / batch.mask.sum(1).clamp(min=1)).mean()}


def target(mean, **more):
    return Target(run=partial(grpo, mean), family=GROUPS, **more)


def plan():
    return Plan(seed=0, recipes=draw_recipes(0, CASES), illustrate=False)


def as_twins(ours, theirs):
    twins = [Twin("the other", partial(grpo, theirs))]
    return outcomes(check(target(ours, twins=twins), cases=CASES))["twin"] == "pass"


def as_versions(ours, theirs):
    compared = compare(remote(subject_of(target(theirs))), subject_of(target(ours)), plan())
    assert compared.comparison.cases > 20
    return compared.changes == []


def through_equal_to(ours, theirs):
    declared = declaration(equal_to("their/grpo"), False, None, None, None)(partial(grpo, ours))
    upstream = remote(subject_of(target(theirs), "their/grpo"))
    catalogue = Catalogue(targets={"our/grpo": lambda: declared})
    suite = Suite(FileSource(path="our.py"), catalogue, upstream.ask_host)
    checked = check_target(suite, CheckTarget(target="our/grpo", plan=plan()))
    return outcomes(checked)["twin"] == "pass"


@pytest.mark.parametrize("are_the_same", [as_twins, as_versions, through_equal_to])
@pytest.mark.parametrize(
    ("ours", "theirs", "same"),
    [("mean", "sum of shares", True), ("sum of shares", "mean", True), ("mean", "median", False)],
)
def test_two_grpo_losses(are_the_same, ours, theirs, same):
    assert are_the_same(ours, theirs) is same
