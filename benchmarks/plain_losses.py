"""Four correct losses in plain torch, as a user's file."""

import torch

import rlparity
from rlparity.references import CISPO, GSPO, KL, PPO


def valid(batch, tensor):
    return torch.where(batch.mask, tensor, 0.0)


def token_mean(batch, terms):
    return valid(batch, terms).sum() / batch.mask.sum().clamp(min=1)


def surrogate(log_ratio, advantages, low, high):
    ratio = log_ratio.clamp(max=80).exp()
    return -torch.min(ratio * advantages, ratio.clamp(1 - low, 1 + high) * advantages)


@rlparity.target(PPO(clip_low=0.2, clip_high=0.28, aggregation="token_mean"))
def ppo(batch):
    log_ratio = valid(batch, batch.logp - batch.old_logp.detach())
    advantages = valid(batch, batch.advantages.detach())
    return token_mean(batch, surrogate(log_ratio, advantages, 0.2, 0.28))


@rlparity.target(GSPO(clip_low=3e-4, clip_high=4e-4))
def gspo(batch):
    lengths = batch.mask.sum(1).clamp(min=1)
    log_ratio = valid(batch, batch.logp - batch.old_logp.detach()).sum(1) / lengths
    advantages = valid(batch, batch.advantages.detach()).sum(1) / lengths
    return surrogate(log_ratio, advantages, 3e-4, 4e-4).mean()


@rlparity.target(CISPO(clip_high=0.28, aggregation="token_mean"))
def cispo(batch):
    weight = (batch.logp - batch.old_logp).exp().clamp(max=1.28) * batch.advantages
    return token_mean(batch, -valid(batch, weight).detach() * valid(batch, batch.logp))


@rlparity.target(KL(estimator="k3", aggregation="token_mean"))
def k3(batch):
    log_ratio = valid(batch, batch.logp - batch.ref_logp.detach())
    return token_mean(batch, (-log_ratio).exp() + log_ratio - 1)
