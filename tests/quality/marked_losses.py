"""Forty losses with one faulty line each, with which the search for lines was developed.

The comment above a faulty line has the right one.
"""

# A faulty line stands alone, and the right one may need a variable that it leaves unused.
# ruff: noqa: RET504, F841
import torch
import torch.nn.functional as F

from rlparity import references as ref
from rlparity import target

MEAN = {"aggregation": "token_mean"}
BY_ROW = {"aggregation": "seq_mean_token_mean"}


def masked_mean(values, mask, dim=None):
    return torch.where(mask, values, 0.0).sum(dim) / mask.sum(dim).clamp(min=1)


def ratio_of(batch):
    return torch.where(batch.mask, batch.logp - batch.old_logp, 0.0).clamp(-20, 20).exp()


def members_of(batch):
    return [(batch.group == label).nonzero()[:, 0] for label in batch.group.unique()]


# Policy losses


@target(ref.PPO(clip_low=0.2, clip_high=0.2, **MEAN))
def ppo_clips_the_product(batch, epsilon=0.2):
    ratio, advantages = ratio_of(batch), batch.advantages
    unclipped = ratio * advantages
    # right: clipped = ratio.clamp(1 - epsilon, 1 + epsilon) * advantages
    clipped = (ratio * advantages).clamp(1 - epsilon, 1 + epsilon)
    return -masked_mean(torch.minimum(unclipped, clipped), batch.mask)


@target(ref.PPO(clip_low=0.2, clip_high=0.28, **MEAN))
def ppo_lower_bound_is_epsilon(batch, low=0.2, high=0.28):
    ratio = ratio_of(batch)
    losses = -batch.advantages * ratio
    # right: bounded = torch.clamp(ratio, 1 - low, 1 + high)
    bounded = torch.clamp(ratio, low, 1 + high)
    losses = torch.maximum(losses, -batch.advantages * bounded)
    return masked_mean(losses, batch.mask)


@target(ref.PPO(clip_low=0.2, clip_high=0.2, dual_clip=3.0, **MEAN))
def ppo_dual_clip_on_the_wrong_side(batch, cap=3.0):
    ratio, advantages = ratio_of(batch), batch.advantages
    pessimistic = torch.maximum(-advantages * ratio, -advantages * ratio.clamp(0.8, 1.2))
    capped = torch.minimum(pessimistic, -advantages * cap)
    # right: losses = torch.where(advantages < 0, capped, pessimistic)
    losses = torch.where(advantages > 0, capped, pessimistic)
    return masked_mean(losses, batch.mask)


@target(ref.PPO(clip_low=0.2, clip_high=0.2, **MEAN))
def ppo_whitens_unasked(batch):
    ratio, advantages = ratio_of(batch), batch.advantages
    # right: pass
    advantages = advantages - masked_mean(advantages, batch.mask)
    losses = torch.maximum(-advantages * ratio, -advantages * ratio.clamp(0.8, 1.2))
    return masked_mean(losses, batch.mask)


@target(ref.PPO(clip_low=0.2, clip_high=0.2, **BY_ROW))
def ppo_means_over_columns(batch):
    ratio, advantages = ratio_of(batch), batch.advantages
    losses = torch.maximum(-advantages * ratio, -advantages * ratio.clamp(0.8, 1.2))
    # right: by_row = masked_mean(losses, batch.mask, dim=1)
    by_row = masked_mean(losses, batch.mask, dim=0)
    return by_row.mean()


class ClippedObjective:
    def __init__(self, low, high):
        self.low, self.high = low, high

    def __call__(self, logp, old_logp, advantages, mask):
        ratio = torch.exp(torch.where(mask, logp - old_logp, 0.0).clamp(max=20))
        # right: bounded = ratio.clamp(min=1 - self.low, max=1 + self.high)
        bounded = ratio.clamp(min=1 - self.high, max=1 + self.high)
        gain = torch.min(ratio * advantages, bounded * advantages)
        return -masked_mean(gain, mask)


@target(ref.PPO(clip_low=0.2, clip_high=0.28, **MEAN))
def ppo_class_with_one_bound_twice(batch):
    objective = ClippedObjective(0.2, 0.28)
    return objective(batch.logp, batch.old_logp, batch.advantages, batch.mask)


@target(ref.GSPO(clip_low=0.01, clip_high=0.02))
def gspo_takes_the_arithmetic_mean(batch):
    log_ratio = torch.where(batch.mask, batch.logp - batch.old_logp, 0.0)
    # right: ratio = masked_mean(log_ratio, batch.mask, dim=1).exp()
    ratio = masked_mean(log_ratio.exp(), batch.mask, dim=1)
    advantages = batch.advantages[:, 0]
    losses = torch.maximum(-advantages * ratio, -advantages * ratio.clamp(0.99, 1.02))
    return masked_mean(losses, batch.mask.any(1))


@target(ref.GSPOToken(clip_low=0.01, clip_high=0.02))
def gspo_token_lets_the_row_through(batch):
    log_ratio = torch.where(batch.mask, batch.logp - batch.old_logp, 0.0)
    of_the_row = masked_mean(log_ratio, batch.mask, dim=1)[:, None]
    # right: ratio = (of_the_row.detach() + log_ratio - log_ratio.detach()).exp()
    ratio = (of_the_row + log_ratio - log_ratio.detach()).exp()
    losses = torch.maximum(-batch.advantages * ratio, -batch.advantages * ratio.clamp(0.99, 1.02))
    return masked_mean(losses, batch.mask, dim=1).mean()


@target(ref.GMPO(clip_low=0.4, clip_high=0.4))
def gmpo_clips_both_sides(batch):
    log_ratio = torch.where(batch.mask, batch.logp - batch.old_logp, 0.0)
    sign = batch.advantages.sign()
    # right: kept = sign * torch.minimum(sign * log_ratio, sign * log_ratio.clamp(-0.4, 0.4))
    kept = log_ratio.clamp(-0.4, 0.4)
    ratio = masked_mean(kept, batch.mask, dim=1).exp()
    return masked_mean(-batch.advantages[:, 0] * ratio, batch.mask.any(1))


@target(ref.CISPO(clip_high=4.0, **MEAN))
def cispo_weights_the_ratio(batch):
    ratio = ratio_of(batch)
    weight = ratio.clamp(max=5.0).detach()
    # right: gain = weight * batch.advantages * batch.logp
    gain = weight * batch.advantages * ratio
    return -masked_mean(gain, batch.mask)


@target(ref.SAPO(tau_positive=1.0, tau_negative=1.5, **MEAN))
def sapo_gate_is_not_centred(batch):
    ratio, advantages = ratio_of(batch), batch.advantages
    tau = torch.where(advantages > 0, 1.0, 1.5)
    # right: gate = torch.sigmoid(tau * (ratio - 1))
    gate = torch.sigmoid(tau * ratio)
    losses = -gate * (4 / tau) * advantages
    return masked_mean(losses, batch.mask)


@target(ref.DPPO(mask_low=0.2, mask_high=0.2, **MEAN))
def dppo_measures_in_log_space(batch):
    # right: moved = batch.logp.exp() - batch.old_logp.exp()
    moved = batch.logp - batch.old_logp
    blocked = torch.where(batch.advantages > 0, moved > 0.2, moved < -0.2)
    losses = -batch.advantages * ratio_of(batch) * ~blocked
    return masked_mean(losses, batch.mask)


@target(ref.Reinforce(aggregation="seq_mean_token_sum"))
def reinforce_skips_the_first_token(batch):
    losses = torch.where(batch.mask, -batch.advantages * batch.logp, 0.0)
    # right: by_row = losses.sum(dim=-1)
    by_row = losses[:, 1:].sum(dim=-1)
    return by_row.mean()


@target(ref.Reinforce(**MEAN))
def reinforce_on_probabilities(batch):
    # right: scores = batch.logp
    scores = batch.logp.exp()
    losses = -batch.advantages * scores
    return masked_mean(losses, batch.mask)


@target(ref.BehaviourCloning(**MEAN))
def cloning_counts_rows_and_width(batch):
    total = torch.where(batch.mask, -batch.logp, 0.0).sum()
    # right: count = batch.mask.sum().clamp(min=1)
    count = batch.mask.numel()
    return total / count


# Regularisers and sums of terms


@target(ref.KL(estimator="k3", **MEAN))
def k3_with_a_plus(batch):
    log_ratio = torch.where(batch.mask, batch.ref_logp - batch.logp, 0.0)
    ratio = log_ratio.exp()
    # right: estimate = ratio - log_ratio - 1
    estimate = ratio + log_ratio - 1
    return masked_mean(estimate, batch.mask)


@target(ref.KL(estimator="k3", **MEAN))
def k3_against_the_old_policy(batch):
    # right: anchor = batch.ref_logp
    anchor = batch.old_logp
    log_ratio = torch.where(batch.mask, anchor - batch.logp, 0.0)
    return masked_mean(torch.expm1(log_ratio) - log_ratio, batch.mask)


@target(ref.KL(estimator="k3", cap=10.0, **MEAN))
def k3_caps_the_log_ratio(batch):
    log_ratio = torch.where(batch.mask, batch.ref_logp - batch.logp, 0.0)
    # right: estimate = (log_ratio.exp() - log_ratio - 1).clamp(-10, 10)
    estimate = log_ratio.clamp(-10, 10).exp() - log_ratio - 1
    return masked_mean(estimate, batch.mask)


@target(ref.KL(estimator="abs", **MEAN))
def absolute_kl_after_the_mean(batch):
    difference = batch.logp - batch.ref_logp
    # right: return masked_mean(difference.abs(), batch.mask)
    return masked_mean(difference, batch.mask).abs()


@target(ref.ExactKL(**MEAN))
def exact_kl_normalises_the_wrong_axis(batch):
    policy = F.log_softmax(batch.logits, dim=-1)
    # right: reference = F.log_softmax(batch.ref_logits, dim=-1)
    reference = F.log_softmax(batch.ref_logits, dim=1)
    by_token = (policy.exp() * (policy - reference)).sum(-1)
    return masked_mean(by_token, batch.mask)


@target(ref.ExactKL(**MEAN))
def exact_kl_with_its_arguments_as_one_reads_them(batch):
    policy, reference = batch.logits.log_softmax(-1), batch.ref_logits.log_softmax(-1)
    # right: by_entry = F.kl_div(reference, policy, log_target=True, reduction="none")
    by_entry = F.kl_div(policy, reference, log_target=True, reduction="none")
    return masked_mean(by_entry.sum(-1), batch.mask)


_PENALTY = ref.Scaled(inner=ref.KL(estimator="k2", **MEAN), factor=0.1)
_BONUS = ref.Scaled(inner=ref.Entropy(**MEAN), factor=-0.05)


@target(ref.Sum(first=ref.Reinforce(**MEAN), second=_PENALTY))
def penalty_weighted_twice(batch, beta=0.1):
    policy = masked_mean(-batch.advantages * batch.logp, batch.mask)
    penalty = beta * masked_mean(0.5 * (batch.logp - batch.ref_logp).square(), batch.mask)
    # right: return policy + penalty
    return policy + beta * penalty


@target(ref.Sum(first=ref.Reinforce(**MEAN), second=_BONUS))
def entropy_is_penalised(batch, coefficient=0.05):
    loss = masked_mean(-batch.advantages * batch.logp, batch.mask)
    entropy = masked_mean(batch.entropy, batch.mask)
    # right: loss = loss - coefficient * entropy
    loss = loss + coefficient * entropy
    return loss


@target(ref.Sum(first=ref.Reinforce(**MEAN), second=_PENALTY))
def penalty_only_logged(batch, beta=0.1):
    policy = masked_mean(-batch.advantages * batch.logp, batch.mask)
    squares = 0.5 * (batch.logp - batch.ref_logp) ** 2
    # right: penalty = masked_mean(squares, batch.mask)
    penalty = masked_mean(squares, batch.mask).item()
    return policy + beta * penalty


# Critics and preferences


@target(ref.ValueLoss(clip=0.2, **MEAN))
def critic_clips_around_the_returns(batch):
    values, returns = batch.new_values, batch.returns
    # right: clipped = batch.values + (values - batch.values).clamp(-0.2, 0.2)
    clipped = returns + (values - returns).clamp(-0.2, 0.2)
    errors = torch.maximum((values - returns) ** 2, (clipped - returns) ** 2)
    return 0.5 * masked_mean(errors, batch.mask)


@target(ref.ValueLoss(**MEAN))
def critic_uses_huber(batch):
    # right: errors = 0.5 * F.mse_loss(batch.new_values, batch.returns, reduction="none")
    errors = F.huber_loss(batch.new_values, batch.returns, reduction="none")
    return masked_mean(errors, batch.mask)


@target(ref.DPO(beta=0.1))
def dpo_takes_halves_for_pairs(batch):
    sums = torch.where(batch.mask, batch.logp - batch.ref_logp, 0.0).sum(-1)
    # right: chosen, rejected = sums[0::2], sums[1::2]
    chosen, rejected = sums.chunk(2)
    return -F.logsigmoid(0.1 * (chosen - rejected)).mean()


@target(ref.DPO(beta=0.1, label_smoothing=0.1))
def dpo_smooths_without_turning(batch, beta=0.1, smoothing=0.1):
    sums = torch.where(batch.mask, batch.logp - batch.ref_logp, 0.0).sum(-1)
    logits = beta * (sums[0::2] - sums[1::2])
    as_labelled = -F.logsigmoid(logits)
    # right: if_flipped = -F.logsigmoid(-logits)
    if_flipped = -F.logsigmoid(logits)
    return ((1 - smoothing) * as_labelled + smoothing * if_flipped).mean()


@target(ref.IPO(beta=0.1))
def ipo_multiplies_by_beta(batch, beta=0.1):
    sums = torch.where(batch.mask, batch.logp - batch.ref_logp, 0.0).sum(-1)
    margins = sums[0::2] - sums[1::2]
    # right: wanted = 1 / (2 * beta)
    wanted = 1 / 2 * beta
    return (margins - wanted).square().mean()


# Advantages


@target(ref.GRPOAdvantage(std="sample", eps=1e-4))
def grpo_divides_by_the_variance(batch):
    advantages = torch.zeros_like(batch.rewards)
    for rows in members_of(batch):
        if len(rows) > 1:
            rewards = batch.rewards[rows]
            # right: spread = rewards.std()
            spread = rewards.var()
            advantages[rows] = (rewards - rewards.mean()) / (spread + 1e-4)
    return advantages


@target(ref.GRPOAdvantage(std=None))
def baseline_of_the_whole_batch(batch):
    advantages = torch.zeros_like(batch.rewards)
    for rows in members_of(batch):
        if len(rows) > 1:
            # right: baseline = batch.rewards[rows].mean()
            baseline = batch.rewards.mean()
            advantages[rows] = batch.rewards[rows] - baseline
    return advantages


@target(ref.RLOOAdvantage())
def rloo_divides_by_all(batch):
    advantages = torch.zeros_like(batch.rewards)
    for rows in members_of(batch):
        rewards, count = batch.rewards[rows], len(rows)
        if count > 1:
            # right: others = (rewards.sum() - rewards) / (count - 1)
            others = (rewards.sum() - rewards) / count
            advantages[rows] = rewards - others
    return advantages


@target(ref.GAE(gamma=0.9, lam=0.8))
def gae_does_not_discount_the_next_value(batch, gamma=0.9, lam=0.8):
    advantages = torch.zeros_like(batch.values)
    running = following = torch.zeros_like(batch.values[:, 0])
    for t in reversed(range(batch.mask.shape[1])):
        valid = batch.mask[:, t]
        # right: delta = batch.token_rewards[:, t] + gamma * following - batch.values[:, t]
        delta = batch.token_rewards[:, t] + following - batch.values[:, t]
        running = torch.where(valid, delta + gamma * lam * running, running)
        following = torch.where(valid, batch.values[:, t], following)
        advantages[:, t] = running
    return advantages


@target(ref.DiscountedReturn(gamma=0.9))
def returns_run_forwards(batch, gamma=0.9):
    returns = torch.zeros_like(batch.token_rewards)
    running = torch.zeros_like(returns[:, 0])
    # right: for t in reversed(range(batch.mask.shape[1])):
    for t in range(batch.mask.shape[1]):
        step = batch.token_rewards[:, t] + gamma * running
        running = torch.where(batch.mask[:, t], step, running)
        returns[:, t] = running
    return returns


@target(ref.DiscountedReturn(gamma=0.9))
def returns_restart_at_holes(batch, gamma=0.9):
    columns, running = [], torch.zeros_like(batch.token_rewards[:, 0])
    for rewards, valid in zip(batch.token_rewards.T.flip(0), batch.mask.T.flip(0), strict=True):
        step = rewards + gamma * running
        # right: running = torch.where(valid, step, running)
        running = torch.where(valid, step, 0.0)
        columns.append(running)
    return torch.stack(columns[::-1], dim=1)


# Padding, micro-batches and side effects


@target(ref.ValueLoss(**MEAN))
def critic_reduces_before_the_mask(batch):
    errors = 0.5 * (batch.new_values - batch.returns) ** 2
    # right: loss = masked_mean(errors, batch.mask)
    loss = errors.mean()
    return loss


@target(ref.Reinforce(**BY_ROW))
def lengths_run_to_the_last_token(batch):
    losses = torch.where(batch.mask, -batch.advantages * batch.logp, 0.0)
    # right: lengths = batch.mask.sum(1)
    lengths = (batch.mask.flip(1).cumsum(1) > 0).sum(1)
    return (losses.sum(1) / lengths.clamp(min=1)).mean()


@target(ref.BehaviourCloning(**MEAN), micro_batches=True)
def accumulation_keeps_the_last(parts):
    tokens = sum(int(part.mask.sum()) for part in parts)
    loss = 0.0
    for part in parts:
        share = torch.where(part.mask, -part.logp, 0.0).sum() / max(tokens, 1)
        # right: loss = loss + share
        loss = share
    return loss


@target(ref.BehaviourCloning(**MEAN), micro_batches=True)
def tokens_estimated_from_the_first(parts):
    # right: tokens = sum(part.mask.sum() for part in parts)
    tokens = parts[0].mask.sum() * len(parts)
    total = sum(torch.where(part.mask, -part.logp, 0.0).sum() for part in parts)
    return total / tokens.clamp(min=1)


@target(ref.KL(estimator="k1", **MEAN))
def reference_overwritten_by_the_difference(batch):
    anchor = batch.ref_logp
    # right: anchor = anchor - batch.logp
    anchor -= batch.logp
    return -masked_mean(anchor, batch.mask)
