"""One fault a target, for every check and aspect. With FIXED=1 in the environment all are sound."""

import os

import torch

import rlparity
from rlparity.references import KL, PPO, GRPOAdvantage

FIXED = os.environ.get("FIXED") == "1"
K3 = KL(estimator="k3", aggregation="token_mean")
CLIPPED = PPO(clip_low=0.2, clip_high=0.28, aggregation="token_mean")


def valid(batch, x):
    return torch.where(batch.mask, x, 0)


def count(batch):
    return batch.mask.sum().clamp(min=1)


def k3_sum(batch, detach=True):
    anchor = batch.ref_logp.detach() if detach else batch.ref_logp
    d = valid(batch, batch.logp) - valid(batch, anchor)
    return (torch.expm1(-d) + d).sum()


def ppo(batch, low=0.2, high=0.28):
    log_ratio = valid(batch, batch.logp) - valid(batch, batch.old_logp.detach())
    ratio = log_ratio.clamp(max=80).exp()
    advantages = valid(batch, batch.advantages.detach())
    terms = torch.minimum(ratio * advantages, ratio.clamp(1 - low, 1 + high) * advantages)
    return -terms.sum() / count(batch)


@rlparity.target(K3)
def padded(batch):
    return k3_sum(batch) / (count(batch) if FIXED else batch.mask.numel())


@rlparity.target(CLIPPED)
def swapped(batch):
    return ppo(batch) if FIXED else ppo(batch, 0.28, 0.2)


@rlparity.target(K3)
def half_gradient(batch):
    loss = k3_sum(batch) / count(batch)
    return loss if FIXED else (loss + loss.detach()) / 2


@rlparity.target(K3, micro_batches=True)
def mean_of_means(parts):
    if FIXED:
        return sum(map(k3_sum, parts)) / sum(part.mask.sum() for part in parts).clamp(min=1)
    return sum(k3_sum(part) / count(part) for part in parts) / len(parts)


@rlparity.target()
def by_position(batch):
    rows = valid(batch, batch.logp).sum(1)
    return rows if FIXED else rows * torch.arange(1, len(rows) + 1)


@rlparity.target()
def leaking(batch):
    loss = valid(batch, batch.logp).sum()
    leak = batch.logp[~batch.mask].nan_to_num(0, 0, 0).sum()
    return loss if FIXED else loss + (leak - leak.detach())


@rlparity.target()
def overwriting(batch):
    logp = batch.logp.clone() if FIXED else batch.logp
    return logp.masked_fill_(~batch.mask, 0).sum()


CALLS = []


@rlparity.target()
def remembering(batch):
    CALLS.append(None)
    return valid(batch, batch.logp).sum() + (0 if FIXED else len(CALLS))


@rlparity.target()
def raising(batch):
    if len(batch.mask) == 3 and not FIXED:
        raise IndexError("three rows")
    return valid(batch, batch.logp).sum()


@rlparity.target()
def misshapen(batch):
    loss = valid(batch, batch.logp).sum()
    return loss.expand(2, 2, 2) if len(batch.mask) == 3 and not FIXED else loss


class Kernel(torch.autograd.Function):
    """Allows one backward pass, so a script may not take one for each input."""

    @staticmethod
    def forward(ctx, loss, ref_logp, old_logp):
        ctx.is_spent = False
        return loss.clone()

    @staticmethod
    def backward(ctx, gradient):
        if ctx.is_spent:
            raise RuntimeError("does not support a second backward")
        ctx.is_spent = True
        return gradient, None, None


@rlparity.target(K3)
def brittle(batch):
    """NaN from a masked slot or an empty batch, and a gradient on the reference policy."""
    if FIXED:
        loss = k3_sum(batch) / count(batch)
    else:
        loss = (k3_sum(batch, detach=False) + 0 * batch.logp.sum()) / batch.mask.sum()
    return Kernel.apply(loss, batch.ref_logp, batch.old_logp)


@rlparity.target()
def overflowing(batch):
    d = valid(batch, batch.logp) - valid(batch, batch.old_logp.detach())
    return (d if FIXED else (4 * d).exp().log() / 4).sum()


@rlparity.target(GRPOAdvantage(std="sample", eps=1e-6))
def tied(batch):
    rewards, advantages = batch.rewards.double(), torch.zeros_like(batch.rewards)
    for group in batch.group.unique():
        members = rewards[rows := batch.group == group]
        if len(members) > 1:
            tie = not FIXED and members.min() == members.max()
            centred = members - members.mean()
            advantages[rows] = (centred / (members.std() + 1e-6) + float(tie)).to(advantages)
    return advantages


@rlparity.target({"advantages": None})
def rewards_the_worse(b):
    same = (b.group[:, None] == b.group).to(b.rewards.dtype)
    centred = b.rewards - same @ b.rewards / same.sum(1)
    return centred if FIXED else -centred


@rlparity.target({"advantages": None})
def divided_by_its_mask(b):
    advantages = b.advantages.detach().where(b.mask, 1)
    return advantages if FIXED else advantages / b.mask
