"""Correct building blocks and claims, shared by the faulty and the correct losses."""

import torch

from rlparity.references import (
    CISPO,
    DPO,
    DPPO,
    GAE,
    GSPO,
    KL,
    PPO,
    SAPO,
    GRPOAdvantage,
    RLOOAdvantage,
)

LOW, HIGH = 0.2, 0.28
GAMMA, LAM = 0.99, 0.95


def ppo_claim(aggregation="token_mean", **fields):
    return PPO(clip_low=LOW, clip_high=HIGH, aggregation=aggregation, **fields)


def kl_claim(estimator="k3", aggregation="token_mean", **fields):
    return KL(estimator=estimator, aggregation=aggregation, **fields)


GSPO_CLAIM = GSPO(clip_low=3e-4, clip_high=4e-4)
CISPO_CLAIM = CISPO(clip_high=HIGH, aggregation="token_mean")
DPPO_CLAIM = DPPO(mask_low=0.2, mask_high=0.2, kl_tau=1e-3, aggregation="token_sum")
SAPO_CLAIM = SAPO(tau_positive=1.0, tau_negative=1.05, aggregation="token_mean")
GRPO_CLAIM = GRPOAdvantage(std="sample", eps=1e-6)
RLOO_CLAIM = RLOOAdvantage()
GAE_CLAIM = GAE(gamma=GAMMA, lam=LAM)
DPO_CLAIM = DPO(beta=0.1)


def log_ratio(batch, anchor="old_logp"):
    return torch.where(batch.mask, batch.logp - getattr(batch, anchor), 0.0)


def advantages(batch):
    return torch.where(batch.mask, batch.advantages, 0.0)


def ratio(batch):
    return log_ratio(batch).clamp(max=80).exp()


def surrogate(r, a, low=LOW, high=HIGH):
    return -torch.min(r * a, r.clamp(1 - low, 1 + high) * a)


def ppo_terms(batch):
    return surrogate(ratio(batch), advantages(batch))


def k3(d):
    return (-d).exp() + d - 1


def token_sum(terms, mask):
    return torch.where(mask, terms, 0.0).sum()


def token_mean(terms, mask):
    return token_sum(terms, mask) / mask.sum().clamp(min=1)


def row_means(terms, mask):
    return torch.where(mask, terms, 0.0).sum(1) / mask.sum(1).clamp(min=1)


def by_group(batch, advantage, groups=None):
    """Applies `advantage` to the rewards of each group of two or more."""
    groups = batch.group if groups is None else groups
    result = torch.zeros_like(batch.rewards)
    for label in groups.unique():
        members = groups == label
        if members.sum() > 1:
            result[members] = advantage(batch.rewards[members])
    return result


def normalised(rewards):
    shifted = rewards - rewards[0]
    return (shifted - shifted.mean()) / (shifted.std() + 1e-6)


def gae(rewards, values, mask, gamma=GAMMA, lam=LAM, last_value=None):
    following = torch.zeros_like(values[:, 0]) if last_value is None else last_value
    running, columns = torch.zeros_like(following), []
    for t in reversed(range(mask.shape[1])):
        step = rewards[:, t] + gamma * following - values[:, t] + gamma * lam * running
        running = torch.where(mask[:, t], step, running)
        following = torch.where(mask[:, t], values[:, t], following)
        columns.append(running)
    return torch.stack(columns[::-1], 1)
