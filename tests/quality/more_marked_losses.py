"""Forty more losses with one faulty line each, with which the search for lines was developed.

The comment above a faulty line has the right one.
"""

# A faulty line stands alone, and the right one may need a variable that it leaves unused.
# ruff: noqa: B007, F841, RET504
import math
from collections import defaultdict
from dataclasses import dataclass

import torch
import torch.nn.functional as F

from rlparity import references as ref
from rlparity import target

MEAN = {"aggregation": "token_mean"}
BY_ROW = {"aggregation": "seq_mean_token_mean"}


@dataclass(frozen=True)
class Config:
    clip_low: float = 0.2
    clip_high: float = 0.3
    beta: float = 0.04
    gamma: float = 0.95
    lam: float = 0.7
    value_clip: float = 0.5


CONFIG = Config()


def reduce_tokens(per_token, mask):
    return (per_token * mask).sum() / mask.sum().clamp(min=1)


def reduce_rows(per_token, mask):
    return ((per_token * mask).sum(-1) / mask.sum(-1).clamp(min=1)).mean()


def clipped_loss(ratio, advantages, low=0.2, high=0.3):
    return torch.max(-advantages * ratio, -advantages * torch.clamp(ratio, 1.0 - low, 1.0 + high))


def sequence_log_ratios(batch):
    return ((batch.logp - batch.ref_logp) * batch.mask).sum(-1)


PPO = ref.PPO(clip_low=0.2, clip_high=0.3, **MEAN)


@target(PPO)
def ratio_of_log_probs(batch):
    # right: ratio = torch.exp((batch.logp - batch.old_logp) * batch.mask)
    ratio = (batch.logp - 1e-3) / (batch.old_logp - 1e-3)
    per_token = clipped_loss(ratio, batch.advantages)
    return reduce_tokens(per_token, batch.mask)


@target(PPO)
def safety_clamp_too_tight(batch):
    negative_kl = (batch.logp - batch.old_logp) * batch.mask
    # right: negative_kl = torch.clamp(negative_kl, min=-20.0, max=20.0)
    negative_kl = torch.clamp(negative_kl, min=-2.0, max=2.0)
    per_token = clipped_loss(torch.exp(negative_kl), batch.advantages)
    return reduce_tokens(per_token, batch.mask)


@target(PPO)
def upper_clip_not_passed_on(batch, config=CONFIG):
    ratio = torch.exp((batch.logp - batch.old_logp) * batch.mask)
    low = config.clip_low
    # right: high = config.clip_high
    high = config.clip_low
    return reduce_tokens(clipped_loss(ratio, batch.advantages, low, high), batch.mask)


@target(PPO)
def clip_chosen_by_the_ratio_alone(batch):
    ratio = torch.exp((batch.logp - batch.old_logp) * batch.mask)
    plain = -batch.advantages * ratio
    bounded = -batch.advantages * ratio.clamp(0.8, 1.3)
    # right: is_clipped = bounded > plain
    is_clipped = (ratio < 0.8) | (ratio > 1.3)
    return reduce_tokens(torch.where(is_clipped, bounded, plain), batch.mask)


@target(PPO)
def advantages_rolled_by_one(batch):
    ratio = torch.exp((batch.logp - batch.old_logp) * batch.mask)
    # right: advantages = batch.advantages * batch.mask
    advantages = (batch.advantages * batch.mask).roll(1, dims=-1)
    return reduce_tokens(clipped_loss(ratio, advantages), batch.mask)


@target(PPO)
def clipped_tokens_leave_the_count(batch):
    ratio = torch.exp((batch.logp - batch.old_logp) * batch.mask)
    per_token = clipped_loss(ratio, batch.advantages)
    is_active = batch.mask & (per_token == -batch.advantages * ratio)
    # right: denominator = batch.mask.sum()
    denominator = is_active.sum()
    return (per_token * batch.mask).sum() / denominator.clamp(min=1)


@target(ref.PPO(clip_low=0.2, clip_high=0.3, **BY_ROW))
def the_other_reduction(batch):
    ratio = torch.exp((batch.logp - batch.old_logp) * batch.mask)
    per_token = clipped_loss(ratio, batch.advantages)
    # right: loss = reduce_rows(per_token, batch.mask)
    loss = reduce_tokens(per_token, batch.mask)
    return loss


@target(ref.PPO(clip_low=0.2, clip_high=0.3, aggregation="seq_mean_token_sum"))
def rows_added_and_not_averaged(batch):
    ratio = torch.exp((batch.logp - batch.old_logp) * batch.mask)
    per_row = torch.sum(clipped_loss(ratio, batch.advantages) * batch.mask, dim=-1)
    # right: return torch.mean(per_row)
    return torch.sum(per_row)


@target(ref.PPO(clip_low=0.2, clip_high=0.3, dual_clip=3.0, **MEAN))
def dual_clip_takes_the_larger(batch):
    ratio = torch.exp((batch.logp - batch.old_logp) * batch.mask)
    first = clipped_loss(ratio, batch.advantages)
    ceiling = -batch.advantages * 3.0
    # right: second = torch.min(ceiling, first)
    second = torch.max(ceiling, first)
    return reduce_tokens(torch.where(batch.advantages < 0, second, first), batch.mask)


class SequenceLoss(torch.nn.Module):
    low, high = 0.003, 0.004

    def sequence_ratio(self, log_ratio, mask):
        # right: lengths = mask.sum(-1, keepdim=True).clamp(min=1)
        lengths = mask.sum(-1, keepdim=True).clamp(min=1).double().sqrt().to(log_ratio.dtype)
        return torch.exp((log_ratio * mask).sum(-1, keepdim=True) / lengths)

    def forward(self, batch):
        ratio = self.sequence_ratio(batch.logp - batch.old_logp, batch.mask)
        return reduce_rows(clipped_loss(ratio, batch.advantages, self.low, self.high), batch.mask)


@target(ref.GSPO(clip_low=0.003, clip_high=0.004))
def gspo_divides_by_the_root(batch):
    return SequenceLoss()(batch)


@target(ref.CISPO(clip_low=0.5, clip_high=1.0, **MEAN))
def cispo_detaches_everything(batch):
    ratio = torch.exp((batch.logp - batch.old_logp) * batch.mask)
    weight = torch.clamp(ratio, 0.5, 2.0).detach()
    with torch.no_grad():
        coefficient = weight * batch.advantages
    # right: per_token = -coefficient * batch.logp
    per_token = -coefficient * batch.logp.detach()
    return reduce_tokens(per_token, batch.mask)


@target(ref.CISPO(clip_high=1.0, **MEAN))
def cispo_caps_at_epsilon(batch, epsilon_high=1.0):
    ratio = torch.exp((batch.logp - batch.old_logp) * batch.mask).detach()
    # right: weight = torch.clamp(ratio, max=1 + epsilon_high)
    weight = torch.clamp(ratio, max=epsilon_high)
    return reduce_tokens(-weight * batch.advantages * batch.logp, batch.mask)


@target(ref.SAPO(tau_positive=1.0, tau_negative=2.0, **BY_ROW))
def sapo_multiplies_by_tau(batch):
    ratio = torch.exp((batch.logp - batch.old_logp) * batch.mask)
    tau = torch.where(batch.advantages > 0, 1.0, 2.0)
    soft = torch.sigmoid(tau * (ratio - 1.0))
    # right: gate = soft * 4.0 / tau
    gate = soft * 4.0 * tau
    return reduce_rows(-gate * batch.advantages, batch.mask)


@target(ref.DPPO(mask_low=0.1, mask_high=0.3, kl_tau=0.01, aggregation="token_sum"))
def dppo_keeps_what_it_should_drop(batch):
    log_ratio = (batch.logp - batch.old_logp) * batch.mask
    change = batch.logp.exp() - batch.old_logp.exp()
    outside = torch.where(batch.advantages > 0, change > 0.3, change < -0.1)
    # right: keep = batch.mask & ~outside
    keep = batch.mask & outside
    return (-batch.advantages * log_ratio.exp() * keep + 0.01 * log_ratio**2).sum()


@target(ref.GMPO(clip_low=0.3, clip_high=0.3))
def gmpo_forgets_the_exponential(batch):
    log_ratio, advantage = (batch.logp - batch.old_logp) * batch.mask, batch.advantages[:, :1]
    bounded = torch.where(advantage > 0, log_ratio.clamp(max=0.3), log_ratio.clamp(min=-0.3))
    mean = bounded.sum(-1) / batch.mask.sum(-1).clamp(min=1)
    # right: per_row = -advantage[:, 0] * torch.exp(mean)
    per_row = -advantage[:, 0] * mean
    return reduce_tokens(per_row, batch.mask.any(-1))


@target(ref.Reinforce(aggregation="seq_mean_token_sum"))
def reinforce_broadcasts_rows(batch):
    per_row = (-batch.advantages * batch.logp * batch.mask).sum(-1, keepdim=True)
    weights = torch.ones(len(per_row), dtype=per_row.dtype) / len(per_row)
    # right: return (per_row.squeeze(-1) * weights).sum()
    return (per_row * weights).sum()


@target(ref.BehaviourCloning(**MEAN))
def cloning_in_bits(batch):
    # right: surprise = -batch.logp
    surprise = -batch.logp / math.log(2)
    return reduce_tokens(surprise, batch.mask)


@target(ref.BehaviourCloning(**MEAN))
def cloning_trains_on_padding(batch):
    # right: is_target = batch.mask
    is_target = ~batch.mask
    return reduce_tokens(-batch.logp, is_target)


@target(ref.KL(estimator="k3", **MEAN))
def k3_without_the_constant(batch):
    kl = (batch.ref_logp - batch.logp) * batch.mask
    # right: per_token = torch.exp(kl) - kl - 1
    per_token = torch.exp(kl) - kl
    return reduce_tokens(per_token, batch.mask)


@target(ref.KL(estimator="k3", **MEAN))
def k3_the_other_way_round(batch):
    # right: kl = batch.ref_logp - batch.logp
    kl = batch.logp - batch.ref_logp
    ratio = torch.exp(kl * batch.mask)
    return reduce_tokens(ratio - kl - 1, batch.mask)


@target(ref.KL(estimator="k3", gradient_of="k2", **MEAN))
def straight_through_keeps_both(batch):
    kl = (batch.ref_logp - batch.logp) * batch.mask
    forward, backward = kl.exp() - kl - 1, 0.5 * kl.square()
    # right: per_token = backward - backward.detach() + forward.detach()
    per_token = backward - backward.detach() + forward
    return reduce_tokens(per_token, batch.mask)


@target(ref.KL(estimator="k1", **BY_ROW))
def kl_floored_at_zero(batch):
    per_token = batch.logp - batch.ref_logp
    # right: pass
    per_token = F.relu(per_token)
    return reduce_rows(per_token, batch.mask)


@target(ref.ExactKL(**MEAN))
def exact_kl_weighted_by_the_reference(batch):
    log_p, log_q = batch.logits.log_softmax(-1), batch.ref_logits.log_softmax(-1)
    # right: weights = log_p.exp()
    weights = log_q.exp()
    return reduce_tokens((weights * (log_p - log_q)).sum(-1), batch.mask)


@target(ref.ExactKL(direction="reference_to_policy", **MEAN))
def exact_kl_averaged_over_the_vocabulary(batch):
    log_p, log_q = batch.logits.log_softmax(-1), batch.ref_logits.log_softmax(-1)
    pointwise = log_q.exp() * (log_q - log_p)
    # right: per_token = pointwise.sum(dim=-1)
    per_token = pointwise.mean(dim=-1)
    return reduce_tokens(per_token, batch.mask)


@target(ref.Sum(first=PPO, second=ref.Scaled(inner=ref.KL(estimator="k2", **MEAN), factor=0.04)))
def penalty_outside_the_mask(batch, config=CONFIG):
    ratio = torch.exp((batch.logp - batch.old_logp) * batch.mask)
    policy_loss = reduce_tokens(clipped_loss(ratio, batch.advantages), batch.mask)
    squares = 0.5 * (batch.logp - batch.ref_logp) ** 2
    # right: kl_loss = reduce_tokens(squares, batch.mask)
    kl_loss = squares.sum() / batch.mask.sum().clamp(min=1)
    return policy_loss + config.beta * kl_loss


@target(ref.Sum(first=PPO, second=ref.Scaled(inner=ref.KL(estimator="k2", **MEAN), factor=0.04)))
def penalty_computed_and_dropped(batch, config=CONFIG):
    ratio = torch.exp((batch.logp - batch.old_logp) * batch.mask)
    per_token = clipped_loss(ratio, batch.advantages)
    penalty = config.beta * 0.5 * (batch.logp - batch.ref_logp) ** 2
    # right: return reduce_tokens(per_token + penalty, batch.mask)
    return reduce_tokens(per_token, batch.mask)


@target(ref.ValueLoss(clip=0.5, **MEAN))
def critic_clipped_like_a_ratio(batch, config=CONFIG):
    predicted, old, reach = batch.new_values, batch.values, config.value_clip
    # right: bounded = torch.clamp(predicted, old - reach, old + reach)
    bounded = torch.clamp(predicted, 1 - reach, 1 + reach)
    worse = torch.max((predicted - batch.returns) ** 2, (bounded - batch.returns) ** 2)
    return 0.5 * reduce_tokens(worse, batch.mask)


@target(ref.ValueLoss(**BY_ROW))
def critic_fits_the_old_values(batch):
    # right: error = batch.new_values - batch.returns
    error = batch.new_values - batch.values
    return reduce_rows(0.5 * error.pow(2), batch.mask)


@target(ref.DPO(beta=0.2))
def dpo_without_the_log(batch, beta=0.2):
    rewards = beta * sequence_log_ratios(batch)
    margin = rewards[0::2] - rewards[1::2]
    # right: losses = -F.logsigmoid(margin)
    losses = -torch.sigmoid(margin)
    return losses.mean()


@target(ref.DPO(beta=0.2))
def dpo_rejected_has_no_reference(batch, beta=0.2):
    policy, reference = ((each * batch.mask).sum(-1) for each in (batch.logp, batch.ref_logp))
    chosen = policy[0::2] - reference[0::2]
    # right: rejected = policy[1::2] - reference[1::2]
    rejected = policy[1::2] - reference[0::2]
    return F.softplus(-beta * (chosen - rejected)).mean()


@target(ref.IPO(beta=0.5))
def ipo_scales_the_margin_too(batch, beta=0.5):
    log_ratios = sequence_log_ratios(batch)
    # right: logits = log_ratios[0::2] - log_ratios[1::2]
    logits = beta * (log_ratios[0::2] - log_ratios[1::2])
    return torch.mean((logits - 1 / (2 * beta)) ** 2)


@target(ref.GRPOAdvantage(std="sample", eps=1e-4))
def grpo_keyed_by_position(batch):
    by_prompt = defaultdict(list)
    for row, prompt in enumerate(batch.group.tolist()):
        # right: by_prompt[prompt].append(row)
        by_prompt[row // 4].append(row)
    result = torch.zeros_like(batch.rewards)
    for rows in (each for each in by_prompt.values() if len(each) > 1):
        scores = batch.rewards[rows]
        result[rows] = (scores - scores.mean()) / (scores.std() + 1e-4)
    return result


@target(ref.GRPOAdvantage(std="population", eps=1e-4))
def grpo_std_about_zero(batch):
    same = (batch.group[:, None] == batch.group[None, :]).to(batch.rewards.dtype)
    sizes = same.sum(-1)
    centred = batch.rewards - same @ batch.rewards / sizes
    # right: variance = same @ centred.square() / sizes
    variance = same @ batch.rewards.square() / sizes
    return centred / (variance.sqrt() + 1e-4)


@target(ref.RLOOAdvantage())
def rloo_factor_upside_down(batch):
    same = (batch.group[:, None] == batch.group[None, :]).to(batch.rewards.dtype)
    sizes = same.sum(-1)
    centred = batch.rewards - same @ batch.rewards / sizes
    # right: correction = sizes / (sizes - 1).clamp(min=1)
    correction = (sizes - 1).clamp(min=1) / sizes
    return centred * correction


def generalised_advantages(rewards, values, mask, gamma, lam):
    last, next_value, reversed_columns = 0.0, 0.0, []
    for t in range(mask.shape[1] - 1, -1, -1):
        here = mask[:, t].to(values.dtype)
        delta = rewards[:, t] + gamma * next_value - values[:, t]
        last = here * (delta + gamma * lam * last) + (1 - here) * last
        next_value = here * values[:, t] + (1 - here) * next_value
        reversed_columns.append(last)
    return torch.stack(reversed_columns[::-1], dim=1)


@target(ref.GAE(gamma=0.95, lam=0.7))
def gae_called_with_gamma_and_lambda_swapped(batch, config=CONFIG):
    rewards, values, mask = batch.token_rewards, batch.values, batch.mask
    # right: return generalised_advantages(rewards, values, mask, config.gamma, config.lam)
    return generalised_advantages(rewards, values, mask, config.lam, config.gamma)


@target(ref.GAE(gamma=0.95, lam=0.7, gives="returns"))
def returns_from_centred_advantages(batch):
    advantages = generalised_advantages(batch.token_rewards, batch.values, batch.mask, 0.95, 0.7)
    centred = advantages - reduce_tokens(advantages, batch.mask)
    # right: returns = advantages + batch.values
    returns = centred + batch.values
    return returns


@target(ref.DiscountedReturn(gamma=1.0))
def returns_summed_from_the_start(batch):
    rewards = batch.token_rewards * batch.mask
    # right: returns = rewards.flip(-1).cumsum(-1).flip(-1)
    returns = rewards.cumsum(-1)
    return returns


@target(ref.Reinforce(**MEAN), micro_batches=True)
def micro_batches_weighted_by_slots(parts):
    tokens, slots = sum(p.mask.sum() for p in parts), sum(p.mask.numel() for p in parts)
    total = 0.0
    for part in parts:
        loss = reduce_tokens(-part.advantages * part.logp, part.mask)
        # right: share = part.mask.sum() / tokens.clamp(min=1)
        share = part.mask.numel() / slots
        total = total + share * loss
    return total


@target(ref.Reinforce(aggregation="token_sum"), micro_batches=True)
def sums_averaged_over_micro_batches(parts):
    losses = [(-part.advantages * part.logp * part.mask).sum() for part in parts]
    # right: total = torch.stack(losses).sum()
    total = torch.stack(losses).mean()
    return total


@target(ref.KL(estimator="k2", **MEAN))
def padding_zeroed_in_the_callers_tensor(batch):
    reference = batch.ref_logp
    # right: reference = reference * batch.mask
    reference[~batch.mask] = 0.0
    return reduce_tokens(0.5 * (batch.logp - reference) ** 2, batch.mask)
