"""With no reference, NaN is a fault of ties only if other rewards remove it."""

import torch
from in_process import check

from rlparity.api import Claim, Target
from rlparity.families import GROUPS


def checks_failed(run):
    checked = check(Target(run=run, claims={"score": Claim()}, family=GROUPS), cases=0)
    return {name for finding in checked.findings for name in finding.checks}


def spread(batch):
    """Of each row's group; 1 for a row that is alone."""
    same = batch.group[:, None] == batch.group
    gaps = (batch.rewards[:, None] - batch.rewards).abs() * same
    return gaps.amax(1).where(same.sum(1) > 1, 1)


def test_a_division_by_the_spread_of_equal_rewards_is_of_ties():
    failed = checks_failed(lambda batch, _: {"score": spread(batch) / spread(batch)})
    assert failed & {"runs", "ties"} == {"ties"}


def test_nan_of_another_cause_is_not_put_down_to_ties_that_the_batch_happens_to_have():
    failed = checks_failed(lambda batch, _: {"score": spread(batch) * torch.nan})
    assert failed & {"runs", "ties"} == {"runs"}
