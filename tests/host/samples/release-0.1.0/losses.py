"""A user's losses, with the faults that check.json holds. With FIXED=1 all are sound."""

import os

import torch

import rlparity
from rlparity.references import PPO, BehaviourCloning

FIXED = os.environ.get("FIXED") == "1"
CLONING = BehaviourCloning(aggregation="token_mean")


def total(batch):
    return -batch.logp.where(batch.mask, 0).sum()


def tokens(batch):
    return batch.mask.sum().clamp(min=1)


@rlparity.target(PPO(clip_low=0.2, clip_high=0.28, aggregation="token_mean"))
def clipped(batch):
    high = 0.28 if FIXED else 0.4
    ratio = (batch.logp - batch.old_logp.detach()).where(batch.mask, 0).clamp(max=80).exp()
    gain = batch.advantages.detach().where(batch.mask, 0)
    return -torch.minimum(ratio * gain, ratio.clamp(0.8, 1 + high) * gain).sum() / tokens(batch)


@rlparity.target()
def padded(batch):
    return total(batch) / (tokens(batch) if FIXED else batch.mask.numel())


@rlparity.target(CLONING, micro_batches=True)
def mean_of_means(parts):
    if FIXED:
        return sum(map(total, parts)) / sum(part.mask.sum() for part in parts).clamp(min=1)
    return sum(total(part) / tokens(part) for part in parts) / len(parts)


@rlparity.target(CLONING)
def unguarded(batch):
    if FIXED:
        return total(batch) / tokens(batch)
    return -(batch.logp * batch.mask).sum() / batch.mask.sum()


@rlparity.target()
def raising(batch):
    if len(batch.mask) == 3 and not FIXED:
        raise IndexError("three rows")
    return total(batch)


@rlparity.target(CLONING)
def unexplained(batch):
    ripple = 0 if FIXED else (7 * batch.logp.where(batch.mask, 0)).sin().sum()
    return (total(batch) + ripple) / tokens(batch)


@rlparity.target(CLONING)
def half_gradient(batch):
    loss = total(batch) / tokens(batch)
    return loss if FIXED else (loss + loss.detach()) / 2


@rlparity.target()
def by_position(batch):
    rows = batch.logp.where(batch.mask, 0).sum(1)
    return rows if FIXED else rows * torch.arange(1, len(rows) + 1)


@rlparity.target()
def overwriting(batch):
    logp = batch.logp.clone() if FIXED else batch.logp
    return logp.masked_fill_(~batch.mask, 0).sum()


@rlparity.target(rlparity.equal_to("step/mean==v1.0"))
def halved(batch):
    return total(batch) / tokens(batch) * (1 if FIXED else 0.5)
