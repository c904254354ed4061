"""Faults that no known cause fits. With LATER set, each has a second one behind it."""

import os

import torch

import rlparity
from rlparity.references import PPO

ppo = rlparity.target(PPO(clip_low=0.2, clip_high=0.28, aggregation="token_mean"))
LATER = "LATER" in os.environ


def loss(batch, advantages):
    ratio = (batch.logp - batch.old_logp).exp()
    terms = -torch.min(ratio * advantages, ratio.clamp(0.8, 1.28) * advantages)
    return torch.where(batch.mask, terms, 0).sum() / batch.mask.sum().clamp(min=1)


@ppo
def capped(batch):
    advantages = batch.advantages.clamp(max=5)
    return loss(batch, advantages.abs() if LATER else advantages)


@ppo
def raising(batch):
    if batch.mask.shape[1] > (3 if LATER else 2048) and batch.mask.any():
        raise RuntimeError("too long")
    return loss(batch, batch.advantages)
