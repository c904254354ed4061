"""Faults of each kind that has its own way to a line. The line is marked."""

import os

import torch
import torch.nn.functional as F

import rlparity
from rlparity.references import CISPO, DPO, KL, BehaviourCloning, GRPOAdvantage

CLONING = BehaviourCloning(aggregation="token_mean")


def valid(batch, tensor):
    return torch.where(batch.mask, tensor, 0.0)


def tokens(batch):
    return batch.mask.sum().clamp(min=1)


@rlparity.target(CLONING)
def padded(batch):
    terms = -valid(batch, batch.logp)
    loss = terms.mean()  # at fault in padded
    return loss.clone()


@rlparity.target(CLONING)
def two_rows_at_a_time(batch):
    total = torch.zeros((), dtype=batch.logp.dtype)
    for logp, mask in zip(batch.logp.split(2), batch.mask.split(2), strict=True):
        terms = -logp / tokens(batch)
        part = terms.sum() + 0 * mask.sum()  # at fault in two_rows_at_a_time
        total = total + part
    return total


class Penalty(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.__half = 0.5

    def forward(self, log_ratio, count):
        squares = log_ratio.abs() ** 3  # at fault in in_a_method
        return self.__half * squares.sum() / count + 0 * len(list(super().parameters()))


@rlparity.target(KL(estimator="k2", aggregation="token_mean"))
def in_a_method(batch):
    return Penalty()(valid(batch, batch.logp - batch.ref_logp), tokens(batch))


def in_groups(batch, advantage):
    result = torch.zeros_like(batch.rewards)
    for members in (batch.group == label for label in batch.group.unique()):
        if members.sum() > 1:
            result[members] = advantage(batch.rewards[members])
    return result


@rlparity.target(GRPOAdvantage(std=None, eps=0.0))
def in_a_lambda(batch):
    return in_groups(
        batch,
        lambda ρ: ρ - ρ.median(),  # at fault in in_a_lambda
    )


@rlparity.target(GRPOAdvantage(std="sample", eps=1e-9))
def magnifies_rounding(batch):
    def standardised(rewards):
        centred = rewards - rewards.mean()
        return centred / (rewards.std() + 1e-9)  # at fault in magnifies_rounding

    return in_groups(batch, standardised)


@rlparity.target(DPO(beta=0.1))
def copied_to_both_sides(batch):
    log_ratio = valid(batch, batch.logp - batch.ref_logp)
    of_chosen, of_rejected = log_ratio[0::2], log_ratio[1::2]
    chosen = of_chosen.sum()  # at fault in copied_to_both_sides
    rejected = of_rejected.sum()
    return -F.logsigmoid(0.1 * (chosen - rejected)).mean()


@rlparity.target(CLONING)
def by_a_python_number(batch):
    first = 2 - 1  # at fault in by_a_python_number
    terms = -valid(batch, batch.logp)
    return terms.narrow(1, first, terms.shape[1] - first).sum() / tokens(batch)


@rlparity.target(CLONING)
def doubled(batch):
    return -2 * valid(batch, batch.logp).sum() / tokens(batch)


@rlparity.target(CLONING, micro_batches=True)
def in_each_micro_batch(parts):
    total = 0
    for batch in parts:
        summed = -valid(batch, batch.logp).sum()
        total = total + summed / tokens(batch)  # at fault in in_each_micro_batch
    return total


@rlparity.target(CLONING)
def overwrites(batch):
    padding = ~batch.mask
    logp = batch.logp.masked_fill_(padding, 0.0)  # at fault in overwrites
    return -logp.sum() / tokens(batch)


@rlparity.target(CLONING)
def raises(batch):
    terms = -valid(batch, batch.logp)
    assert len(terms) != 7  # at fault in raises
    return terms.sum() / tokens(batch)


@rlparity.target(CLONING)
def multiplies_by_the_mask(batch):
    terms = -batch.logp
    kept = terms * batch.mask  # at fault in multiplies_by_the_mask
    return kept.sum() / tokens(batch)


@rlparity.target(CLONING)
def divides_by_no_tokens(batch):
    total = -valid(batch, batch.logp).sum()
    mean = total / batch.mask.sum()  # at fault in divides_by_no_tokens
    return mean.clone()


@rlparity.target(CISPO(clip_high=0.28, aggregation="token_mean"))
def lacks_a_detach(batch):
    ratio = valid(batch, batch.logp - batch.old_logp).clamp(max=80).exp()
    weight = ratio.clamp(max=1.28)
    terms = -weight * valid(batch, batch.advantages) * valid(batch, batch.logp)
    return terms.sum() / tokens(batch)


def checked(mean, sign):
    if sign != 1:
        os._exit(3)
    return mean


@rlparity.target(CLONING)
def with_an_edit_that_kills(batch):
    terms = -valid(batch, batch.logp)
    return checked(terms.mean(), 1)  # at fault in with_an_edit_that_kills


@rlparity.target(CLONING)
def never_finite(batch):
    return valid(batch, batch.logp).sum() * torch.nan


def mean_of(terms, count=7):
    return terms.sum() / count


@rlparity.target(CLONING)
def keeps_an_argument_back(batch):
    count = int(tokens(batch))
    assert count > 0
    terms = -valid(batch, batch.logp)
    return mean_of(terms)  # at fault in keeps_an_argument_back


class Keys:
    def __init__(self):
        self.new, self.old = "logp", "ref_logp"


@rlparity.target(KL(estimator="k2", aggregation="token_mean"))
def reads_another_key(batch):
    keys = Keys()
    held = {"logp": batch.logp, "ref_logp": batch.ref_logp}
    log_ratio = held[keys.new] - held[keys.new]  # at fault in reads_another_key
    return (valid(batch, log_ratio) ** 2).sum() / (2 * tokens(batch))
