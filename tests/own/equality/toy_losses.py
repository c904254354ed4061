"""The losses that the upstream and the user's file are both made of."""

import torch


def terms(batch, clip=0.2, cap=20.0):
    ratio = (batch.logp - batch.old_logp).where(batch.mask, 0).clamp(max=cap).exp()
    advantages = batch.advantages.where(batch.mask, 0)
    return -torch.min(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)


def ppo(batch, clip=0.2, cap=20.0):
    return terms(batch, clip, cap).sum() / batch.mask.sum().clamp(min=1)


def by_row(batch, count_empty):
    lengths = batch.mask.sum(1)
    rows = len(lengths) if count_empty else lengths.count_nonzero().clamp(min=1)
    return (terms(batch).sum(1) / lengths.clamp(min=1)).sum() / rows


def weighted(batch):
    return (terms(batch) * batch.weight.where(batch.mask, 0)).sum()


def centred(batch):
    same = (batch.group[:, None] == batch.group).to(batch.rewards.dtype)
    return batch.rewards - same @ batch.rewards / same.sum(1)


def odd_at_width_77(batch):
    return ppo(batch) * (1 + (batch.mask.shape[1] == 77))
