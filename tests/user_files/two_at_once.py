"""Two faults in one output, neither of which a known cause fits."""

import torch

import rlparity
from rlparity.references import PPO

ppo = rlparity.target(PPO(clip_low=0.2, clip_high=0.28, aggregation="token_mean"))


def terms(ratio, advantages):
    return -torch.min(ratio * advantages, ratio.clamp(0.8, 1.28) * advantages)


@ppo
def in_two_lines(batch):
    ratio = (1.5 * (batch.logp - batch.old_logp)).exp()
    kept = batch.mask & (torch.arange(batch.mask.shape[1]) < 512)
    total = torch.where(kept, terms(ratio, batch.advantages), 0).sum()
    return total / batch.mask.sum().clamp(min=1)


@ppo
def two_crashes(batch):
    if len(batch.mask) > 100:
        raise RuntimeError("too many rows")
    if batch.mask.shape[1] > 2048:
        raise RuntimeError("too long")
    ratio = (batch.logp - batch.old_logp).exp()
    total = torch.where(batch.mask, terms(ratio, batch.advantages), 0).sum()
    return total / batch.mask.sum().clamp(min=1)
