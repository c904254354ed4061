"""Faults in helpers that several functions share."""

import torch

import rlparity
from rlparity.references import BehaviourCloning

BY_TOKEN = BehaviourCloning(aggregation="token_mean")


def cloning(batch):
    return -torch.where(batch.mask, batch.logp, 0.0).sum() / batch.mask.sum().clamp(min=1)


@rlparity.target(BehaviourCloning(aggregation="token_sum"))
def by_a_wrong_helper(batch):
    return cloning(batch)


@rlparity.target(BY_TOKEN)
def by_the_right_helper(batch):
    return cloning(batch)


def loosely_averaged(batch):
    return -torch.where(batch.mask, batch.logp, 0.0).sum() / batch.mask.numel()


@rlparity.target(BY_TOKEN)
def is_a_victim(batch):
    return loosely_averaged(batch)


@rlparity.target(BY_TOKEN)
def another_victim(batch):
    return loosely_averaged(batch)
