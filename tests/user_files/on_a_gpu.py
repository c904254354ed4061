"""Targets that go wrong only on a GPU, or in another way there, and one that is right."""

import torch

import rlparity
from rlparity.references import BehaviourCloning

cloning = rlparity.target(BehaviourCloning(aggregation="token_mean"))


def mean(batch, logp):
    return -logp.where(batch.mask, 0).sum() / batch.mask.sum().clamp(min=1)


def is_on_the_cpu(batch):
    return batch.logp.device.type == "cpu"


@cloning
def reads_past_the_row(batch):
    return mean(batch, batch.logp.gather(1, torch.full_like(batch.mask, 10**6, dtype=torch.long)))


@cloning
def halves_the_precision(batch):
    return mean(batch, batch.logp if is_on_the_cpu(batch) else batch.logp.bfloat16().to(batch.logp))


@cloning
def innocent(batch):
    return mean(batch, batch.logp)
