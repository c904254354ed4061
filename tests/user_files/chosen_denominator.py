"""A mean that is right with DENOMINATOR=tokens in the environment."""

import os

import rlparity
from rlparity.references import BehaviourCloning

DENOMINATOR = os.environ["DENOMINATOR"]


@rlparity.target(BehaviourCloning(aggregation="token_mean"))
def padded(batch):
    slots, tokens = batch.mask.numel(), batch.mask.sum().clamp(min=1)
    count = {"slots": slots, "twice the slots": 2 * slots, "tokens": tokens}[DENOMINATOR]
    return -batch.logp.where(batch.mask, 0).sum() / count
