"""Correct losses in many styles. None may ever get a `wrong` finding."""

import math
from collections import defaultdict
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from quality.loss_parts import (
    CISPO_CLAIM,
    DPO_CLAIM,
    DPPO_CLAIM,
    GAE_CLAIM,
    GAMMA,
    GRPO_CLAIM,
    GSPO_CLAIM,
    HIGH,
    LAM,
    LOW,
    RLOO_CLAIM,
    by_group,
    gae,
    kl_claim,
    normalised,
    ppo_claim,
    ppo_terms,
    row_means,
    surrogate,
    token_mean,
)

import rlparity
from rlparity.references import GMPO, SAPO, GRPOAdvantage, GSPOToken, ValueLoss

CORRECT = {}
NARROW = rlparity.Domain(max_width=300)


def correct(claim, name=None, **options):
    def register(function):
        CORRECT[name or function.__name__] = rlparity.target(claim, **options)(function)
        return function

    return register


def _min(d, a):
    return surrogate(d.exp(), a)


def _max_of_negatives(d, a):
    return torch.maximum(-a * d.exp(), -a * torch.clamp(d.exp(), 1 - LOW, 1 + HIGH))


def _clipped_in_log_space(d, a):
    bounded = d.clamp(math.log1p(-LOW), math.log1p(HIGH))
    return -torch.stack([d.exp() * a, bounded.exp() * a], -1).min(-1).values


def _by_cases(d, a):
    r = d.exp()
    return -a * torch.where(a >= 0, r.clamp(max=1 + HIGH), r.clamp(min=1 - LOW))


def _with_a_harmless_clamp(d, a):
    return surrogate(d.clamp(-20, 20).exp(), a)


def _cast_to_float32(d, a):
    return surrogate(d.float().exp(), a.float())


def _as_a_gated_gradient(d, a):
    r = d.exp()
    clipped = ((a > 0) & (r > 1 + HIGH)) | ((a < 0) & (r < 1 - LOW))
    return -a * torch.where(clipped, r.clamp(1 - LOW, 1 + HIGH).detach(), r)


PPO_STYLES = [
    _min,
    _max_of_negatives,
    _clipped_in_log_space,
    _by_cases,
    _with_a_harmless_clamp,
    _cast_to_float32,
    _as_a_gated_gradient,
]
REDUCTIONS = {
    "multiplied": ("token_mean", lambda t, m: (t * m).sum() / m.sum()),
    "indexed": ("token_mean", lambda t, m: t[m].mean()),
    "with_eps": ("token_mean", lambda t, m: (t * m.float()).sum() / (m.float().sum() + 1e-8)),
    "summed": ("token_sum", lambda t, m: t.masked_fill(~m, 0).sum()),
    "rows_with_empty": ("seq_mean_token_mean", lambda t, m: row_means(t, m).mean()),
    "rows_without_empty": ("seq_mean_token_mean", lambda t, m: row_means(t, m)[m.any(1)].mean()),
    "row_sums": ("seq_mean_token_sum", lambda t, m: torch.einsum("bt,bt->b", t, m.to(t)).mean()),
}
KL_STYLES = {
    "k1": ("k1", {}, lambda d: d),
    "k2": ("k2", {}, lambda d: 0.5 * d.square()),
    "k3_exp": ("k3", {}, lambda d: torch.exp(-d) + d - 1),
    "k3_expm1": ("k3", {}, lambda d: torch.expm1(-d) + d),
    "k3_of_the_ratio": ("k3", {}, lambda d: (-d).exp() - 1 - (-d).exp().log()),
    "k3_capped": ("k3", {"cap": 10.0}, lambda d: (torch.exp(-d) + d - 1).clamp(-10, 10)),
    "abs": ("abs", {}, torch.abs),
}


def _ppo(style, reduce):
    return lambda b: reduce(style(b.logp - b.old_logp, b.advantages), b.mask)


def _kl(estimate, reduce):
    return lambda b: reduce(estimate(b.logp - b.ref_logp), b.mask)


for style, (name, (aggregation, reduce)) in product(PPO_STYLES, REDUCTIONS.items()):
    correct(ppo_claim(aggregation), f"ppo{style.__name__}_{name}")(_ppo(style, reduce))
for (kind, (estimator, fields, estimate)), name in product(
    KL_STYLES.items(), ("indexed", "rows_with_empty")
):
    aggregation, reduce = REDUCTIONS[name]
    correct(kl_claim(estimator, aggregation, **fields), f"kl_{kind}_{name}")(_kl(estimate, reduce))


@correct(ppo_claim())
def ppo_from_probabilities(b):
    return token_mean(surrogate(b.logp.exp() / b.old_logp.exp(), b.advantages), b.mask)


@correct(ppo_claim("seq_mean_token_mean"))
def ppo_row_by_row(b):
    rows = zip(b.logp, b.old_logp, b.advantages, b.mask, strict=True)
    losses = [surrogate((p - q)[m].exp(), a[m]).mean() for p, q, a, m in rows if m.any()]
    return torch.stack(losses).mean() if losses else b.logp.sum() * 0


@correct(ppo_claim(dual_clip=3.0))
def ppo_dual_clip(b):
    terms = ppo_terms(b)
    return token_mean(
        torch.where(b.advantages < 0, torch.min(terms, -3 * b.advantages), terms), b.mask
    )


@correct(ppo_claim())
def ppo_with_metrics(b):
    r = (b.logp - b.old_logp).exp()
    clipped = token_mean(((r < 1 - LOW) | (r > 1 + HIGH)).float(), b.mask)
    return {"loss": token_mean(ppo_terms(b), b.mask), "clipped": clipped.item()}


@correct(ppo_claim(), micro_batches=True)
def accumulated_with_the_global_count(parts):
    return sum(ppo_terms(b).sum() for b in parts) / sum(b.mask.sum() for b in parts)


@correct(ppo_claim(), micro_batches=True)
def accumulated_with_token_weights(parts):
    total = max(sum(int(b.mask.sum()) for b in parts), 1)
    return sum(token_mean(ppo_terms(b), b.mask) * (int(b.mask.sum()) / total) for b in parts)


@correct(ppo_claim("seq_mean_token_mean"), micro_batches=True)
def accumulated_with_row_weights(parts):
    rows = sum(len(b.mask) for b in parts)
    return sum(row_means(ppo_terms(b), b.mask).mean() * len(b.mask) / rows for b in parts)


@correct(GSPO_CLAIM)
def gspo_by_row(b):
    s = row_means(b.logp - b.old_logp, b.mask).exp()
    return (surrogate(s, b.advantages[:, 0], 3e-4, 4e-4) * b.mask.any(1)).mean()


def _gspo_token(b):
    log_s = row_means(b.logp - b.old_logp, b.mask).detach()[:, None] + b.logp - b.logp.detach()
    return row_means(surrogate(log_s.exp(), b.advantages, 3e-4, 4e-4), b.mask).mean()


correct(GSPO_CLAIM, "gspo_by_token")(lambda b: _gspo_token(b))
correct(GSPOToken(clip_low=3e-4, clip_high=4e-4), "gspo_token")(lambda b: _gspo_token(b))


@correct(GMPO(clip_low=0.4, clip_high=0.4))
def gmpo(b):
    sign, d = b.advantages.sign(), b.logp - b.old_logp
    bounded = sign * torch.min(sign * d, sign * d.clamp(-0.4, 0.4))
    return (-b.advantages[:, 0] * row_means(bounded, b.mask).exp() * b.mask.any(1)).mean()


@correct(CISPO_CLAIM)
def cispo(b):
    weight = (b.logp - b.old_logp).exp().clamp(max=1 + HIGH).detach()
    return -(weight * b.advantages * b.logp)[b.mask].mean()


@correct(SAPO(tau_positive=1.0, tau_negative=1.05, aggregation="token_mean"))
def sapo(b):
    tau = torch.where(b.advantages > 0, 1.0, 1.05)
    gate = torch.sigmoid(tau * ((b.logp - b.old_logp).exp() - 1)) * 4 / tau
    return token_mean(-gate * b.advantages, b.mask)


@correct(DPPO_CLAIM)
def dppo(b):
    d, moved = b.logp - b.old_logp, b.logp.exp() - b.old_logp.exp()
    kept = b.mask & ~torch.where(b.advantages > 0, moved > 0.2, moved < -0.2)
    return (-(kept * b.advantages * d.exp()) + 1e-3 * b.mask * d**2).sum()


@correct(DPO_CLAIM)
def dpo_from_sequence_log_probs(b):
    policy, reference = (b.logp * b.mask).sum(1), (b.ref_logp * b.mask).sum(1)
    margin = (policy[0::2] - policy[1::2]) - (reference[0::2] - reference[1::2])
    return -F.logsigmoid(0.1 * margin).mean()


@correct(DPO_CLAIM)
def dpo_as_softplus(b):
    sums = ((b.logp - b.ref_logp) * b.mask).sum(1).view(-1, 2)
    return F.softplus(0.1 * (sums[:, 1] - sums[:, 0])).mean()


@correct(ValueLoss(clip=0.5, aggregation="token_mean"))
def clipped_value_loss(b):
    clipped = b.values + (b.new_values - b.values).clamp(-0.5, 0.5)
    errors = torch.max((b.new_values - b.returns) ** 2, (clipped - b.returns) ** 2)
    return 0.5 * token_mean(errors, b.mask)


@correct(GRPO_CLAIM)
def grpo_by_group(b):
    return by_group(b, lambda r: (r - r.mean()) / (r.std() + 1e-6))


@correct(GRPO_CLAIM)
def grpo_spread_over_tokens(b):
    return by_group(b, normalised)[:, None] * b.mask


@correct(GRPO_CLAIM)
def grpo_as_a_matrix_product(b):
    same = (b.group[:, None] == b.group).to(b.rewards)
    centred = b.rewards - same @ b.rewards / same.sum(1)
    return centred / ((same @ centred**2 / (same.sum(1) - 1).clamp(min=1)).sqrt() + 1e-6)


@correct(GRPOAdvantage(std="population", eps=1e-4))
def grpo_in_numpy(b):
    members, rewards = defaultdict(list), b.rewards.numpy()
    for row, label in enumerate(b.group.tolist()):
        members[label].append(row)
    result = np.zeros_like(rewards)
    for rows in members.values():
        result[rows] = (rewards[rows] - rewards[rows].mean()) / (rewards[rows].std() + 1e-4)
    return torch.from_numpy(result)


@correct(GRPOAdvantage(std=None))
def dr_grpo(b):
    return by_group(b, lambda r: r - r.mean())


@correct(RLOO_CLAIM)
def rloo_leaving_one_out(b):
    return by_group(b, lambda r: r - (r.sum() - r) / (len(r) - 1))


@correct(RLOO_CLAIM)
def rloo_rescaled(b):
    return by_group(b, lambda r: (r - r.mean()) * len(r) / (len(r) - 1))


@correct(GAE_CLAIM, domain=NARROW)
def gae_by_column(b):
    return gae(b.token_rewards, b.values, b.mask)


@correct(GAE_CLAIM, domain=NARROW)
def gae_as_a_matrix_product(b):
    result = torch.zeros_like(b.values)
    for row, mask in enumerate(b.mask):
        values, steps = b.values[row, mask], torch.arange(int(mask.sum()))
        delta = b.token_rewards[row, mask] + GAMMA * F.pad(values, (0, 1))[1:] - values
        lag = (steps - steps[:, None]).clamp(min=0).to(delta)
        result[row, mask] = ((GAMMA * LAM) ** lag).triu() @ delta
    return result


@correct(None)
def unclaimed_ppo_with_kl_and_entropy(b):
    d = b.ref_logp - b.logp
    return token_mean(ppo_terms(b) + 0.04 * (d.exp() - d - 1) - 0.01 * b.entropy, b.mask)


@correct(None)
def unclaimed_grpo_from_rewards(b):
    advantage = by_group(b, lambda r: (r - r.mean()) / (r.std() + 1e-6))[:, None]
    return row_means(surrogate((b.logp - b.old_logp).exp(), advantage), b.mask).mean()


@correct(None)
def unclaimed_whitened_ppo(b):
    valid = b.advantages[b.mask]
    whitened = (b.advantages - valid.mean()) / (valid.std(unbiased=False) + 1e-8)
    return token_mean(surrogate((b.logp - b.old_logp).exp(), whitened), b.mask)


@correct(None)
def unclaimed_gspo(b):
    return _gspo_token(b)
