"""Forty losses with one faulty line each, for measuring the search for lines. Never tune on them.

The comment above a faulty line has the right one.
"""

# A faulty line stands alone, and the right one may need a variable that it leaves unused.
# ruff: noqa: F841, RET504
from types import SimpleNamespace

import torch
import torch.nn.functional as F

from rlparity import references as ref
from rlparity import target

MEAN = {"aggregation": "token_mean"}
BY_ROW = {"aggregation": "seq_mean_token_mean"}
ARGS = SimpleNamespace(eps_low=0.15, eps_high=0.25, kl_coef=0.02, entropy_coef=0.01, tau=0.5)
PPO = ref.PPO(clip_low=0.15, clip_high=0.25, **MEAN)


def average(x, mask):
    return x.masked_fill(~mask, 0).sum() / mask.sum().clamp_min(1)


def row_average(x, mask):
    return x.masked_fill(~mask, 0).sum(1) / mask.sum(1).clamp_min(1)


def importance(batch):
    return (batch.logp - batch.old_logp).masked_fill(~batch.mask, 0).exp()


def ppo_objective(ratio, adv, args=ARGS):
    return torch.min(ratio * adv, ratio.clamp(1 - args.eps_low, 1 + args.eps_high) * adv)


def groups_in(batch):
    return [batch.group == each for each in batch.group.unique()]


@target(PPO)
def bounds_without_the_one(batch, args=ARGS):
    ratio, adv = importance(batch), batch.advantages
    surr1 = ratio * adv
    # right: surr2 = ratio.clamp(1 - args.eps_low, 1 + args.eps_high) * adv
    surr2 = ratio.clamp(-args.eps_low, args.eps_high) * adv
    return -average(torch.min(surr1, surr2), batch.mask)


@target(PPO)
def minimum_of_the_losses(batch, args=ARGS):
    ratio, adv = importance(batch), batch.advantages
    pg_loss1 = -adv * ratio
    pg_loss2 = -adv * ratio.clamp(1 - args.eps_low, 1 + args.eps_high)
    # right: pg_loss = torch.maximum(pg_loss1, pg_loss2)
    pg_loss = torch.minimum(pg_loss1, pg_loss2)
    return average(pg_loss, batch.mask)


@target(PPO)
def clipped_branch_detached_too_early(batch, args=ARGS):
    ratio, adv = importance(batch), batch.advantages
    # right: surr1 = ratio * adv
    surr1 = ratio.detach() * adv
    surr2 = ratio.clamp(1 - args.eps_low, 1 + args.eps_high) * adv
    return -average(torch.min(surr1, surr2), batch.mask)


@target(PPO)
def behaviour_policy_is_the_reference(batch):
    # right: log_ratio = batch.logp - batch.old_logp
    log_ratio = batch.logp - batch.ref_logp
    ratio = log_ratio.masked_fill(~batch.mask, 0).exp()
    return -average(ppo_objective(ratio, batch.advantages), batch.mask)


@target(PPO)
def ratio_in_base_two(batch):
    log_ratio = (batch.logp - batch.old_logp).masked_fill(~batch.mask, 0)
    # right: ratio = torch.exp(log_ratio)
    ratio = torch.exp2(log_ratio)
    return -average(ppo_objective(ratio, batch.advantages), batch.mask)


@target(PPO)
def only_positive_advantages_train(batch):
    objective = ppo_objective(importance(batch), batch.advantages)
    # right: selected = batch.mask
    selected = batch.mask & (batch.advantages > 0)
    return -average(objective, selected)


@target(PPO)
def advantage_of_the_first_token(batch):
    ratio = importance(batch)
    # right: objective = ppo_objective(ratio, batch.advantages)
    objective = ppo_objective(ratio, batch.advantages[:, :1])
    return -average(objective, batch.mask)


@target(PPO)
def large_epsilon_in_the_denominator(batch):
    objective = ppo_objective(importance(batch), batch.advantages)
    total = objective.masked_fill(~batch.mask, 0).sum()
    # right: loss = -total / (batch.mask.sum() + 1e-8)
    loss = -total / (batch.mask.sum() + 1e-2)
    return loss


@target(ref.PPO(clip_low=0.15, clip_high=0.25, **BY_ROW))
def rows_divided_by_the_longest(batch):
    objective = ppo_objective(importance(batch), batch.advantages).masked_fill(~batch.mask, 0)
    lengths = batch.mask.sum(1).clamp_min(1)
    # right: per_sequence = objective.sum(1) / lengths
    per_sequence = objective.sum(1) / lengths.max()
    return -per_sequence.mean()


@target(ref.GSPO(clip_low=0.15, clip_high=0.25))
def sequence_ratio_counts_padding(batch):
    log_ratio = (batch.logp - batch.old_logp).masked_fill(~batch.mask, 0)
    # right: sequence_log_ratio = log_ratio.sum(1) / batch.mask.sum(1).clamp_min(1)
    sequence_log_ratio = log_ratio.sum(1) / batch.mask.size(1)
    objective = ppo_objective(sequence_log_ratio.exp(), batch.advantages[:, 0])
    return -average(objective, batch.mask.any(1))


@target(ref.GSPOToken(clip_low=0.15, clip_high=0.25))
def token_term_taken_against_the_old_policy(batch):
    logp = batch.logp.masked_fill(~batch.mask, 0)
    sequence = row_average(logp - batch.old_logp, batch.mask).detach().unsqueeze(1)
    # right: log_ratio = sequence + logp - logp.detach()
    log_ratio = sequence + logp - batch.old_logp.masked_fill(~batch.mask, 0)
    objective = ppo_objective(log_ratio.exp(), batch.advantages)
    return -row_average(objective, batch.mask).mean()


@target(ref.CISPO(clip_high=3.0, **MEAN))
def weight_keeps_its_gradient(batch):
    # right: weight = importance(batch).clamp(max=4.0).detach()
    weight = importance(batch).clamp(max=4.0)
    return -average(weight * batch.advantages * batch.logp, batch.mask)


@target(ref.CISPO(clip_high=3.0, **MEAN))
def weight_floored_and_not_capped(batch, cap=4.0):
    ratio = importance(batch).detach()
    # right: weight = ratio.clamp_max(cap)
    weight = ratio.clamp_min(cap)
    per_token = weight * batch.advantages * batch.logp
    return -average(per_token, batch.mask)


@target(ref.SAPO(tau_positive=1.0, tau_negative=1.2, **MEAN))
def temperature_chosen_by_the_ratio(batch):
    ratio, adv = importance(batch), batch.advantages
    # right: tau = torch.where(adv > 0, 1.0, 1.2)
    tau = torch.where(ratio > 1, 1.0, 1.2)
    gate = 4 / tau * torch.sigmoid(tau * (ratio - 1))
    return -average(gate * adv, batch.mask)


@target(ref.DPPO(mask_low=0.2, mask_high=0.2, adv_tau=0.5, **MEAN))
def either_bound_for_both_signs(batch, args=ARGS):
    shift = batch.logp.exp() - batch.old_logp.exp()
    too_high = (batch.advantages > 0) & (shift > 0.2)
    too_low = (batch.advantages <= 0) & (shift < -0.2)
    # right: dropped = too_high | too_low
    dropped = too_high & too_low
    per_token = (args.tau * batch.advantages * importance(batch)).masked_fill(dropped, 0)
    return -average(per_token, batch.mask)


@target(ref.Reinforce(**MEAN))
def advantages_squashed(batch):
    # right: per_token = batch.advantages * batch.logp
    per_token = torch.tanh(batch.advantages) * batch.logp
    return -average(per_token, batch.mask)


@target(ref.Reinforce(aggregation="seq_mean_token_sum"))
def mask_applied_to_the_next_token(batch):
    per_token = -batch.advantages * batch.logp
    # right: kept = per_token * batch.mask
    kept = per_token[:, :-1] * batch.mask[:, 1:]
    return kept.sum(1).mean()


@target(ref.BehaviourCloning(**MEAN))
def perplexity_for_the_loss(batch):
    nll = average(-batch.logp, batch.mask)
    # right: loss = nll
    loss = nll.exp()
    return loss


@target(ref.BehaviourCloning(**BY_ROW))
def median_row(batch):
    per_sequence = row_average(-batch.logp, batch.mask)
    # right: return per_sequence.mean()
    return per_sequence.median()


@target(ref.KL(estimator="k3", **MEAN))
def exponent_has_the_other_sign(batch):
    delta = (batch.logp - batch.ref_logp).masked_fill(~batch.mask, 0)
    # right: kl = torch.exp(-delta) + delta - 1
    kl = torch.exp(delta) + delta - 1
    return average(kl, batch.mask)


@target(ref.KL(estimator="k2", **MEAN))
def difference_of_squares(batch):
    # right: kl = 0.5 * (batch.logp - batch.ref_logp) ** 2
    kl = 0.5 * (batch.logp**2 - batch.ref_logp**2)
    return average(kl, batch.mask)


@target(ref.KL(estimator="k3", cap=5.0, **MEAN))
def cap_of_another_recipe(batch):
    delta = (batch.ref_logp - batch.logp).masked_fill(~batch.mask, 0)
    kl = delta.exp() - delta - 1
    # right: kl = kl.clamp(min=-5.0, max=5.0)
    kl = kl.clamp(min=-5.0, max=10.0)
    return average(kl, batch.mask)


@target(ref.KL(estimator="k3", **MEAN))
def kl_weighted_by_the_ratio_unasked(batch):
    delta = (batch.ref_logp - batch.logp).masked_fill(~batch.mask, 0)
    kl = delta.expm1() - delta
    # right: return average(kl, batch.mask)
    return average(kl * importance(batch).detach(), batch.mask)


@target(ref.ExactKL(**MEAN))
def logits_taken_for_log_probs(batch):
    policy = batch.logits.log_softmax(-1)
    # right: teacher = batch.ref_logits.log_softmax(-1)
    teacher = batch.ref_logits
    kl = torch.sum(policy.exp() * (policy - teacher), dim=-1)
    return average(kl, batch.mask)


@target(ref.ExactKL(**MEAN))
def probabilities_where_logs_belong(batch):
    policy, teacher = batch.logits.log_softmax(-1), batch.ref_logits.log_softmax(-1)
    # right: gap = policy - teacher
    gap = policy.exp() - teacher.exp()
    return average((policy.exp() * gap).sum(-1), batch.mask)


_KL = ref.Scaled(inner=ref.KL(estimator="k2", **MEAN), factor=0.02)
_ENTROPY = ref.Scaled(inner=ref.Entropy(**MEAN), factor=-0.01)


@target(ref.Sum(first=PPO, second=_KL))
def kl_has_the_entropys_coefficient(batch, args=ARGS):
    loss = -average(ppo_objective(importance(batch), batch.advantages), batch.mask)
    kl = average(0.5 * (batch.logp - batch.ref_logp).square(), batch.mask)
    # right: loss += args.kl_coef * kl
    loss += args.entropy_coef * kl
    return loss


@target(ref.Sum(first=PPO, second=_ENTROPY))
def bonus_without_its_coefficient(batch, args=ARGS):
    policy_loss = -average(ppo_objective(importance(batch), batch.advantages), batch.mask)
    entropy = average(batch.entropy, batch.mask)
    # right: return policy_loss - args.entropy_coef * entropy
    return policy_loss - entropy


@target(ref.Sum(first=PPO, second=_ENTROPY))
def entropy_over_every_slot(batch, args=ARGS):
    policy_loss = -average(ppo_objective(importance(batch), batch.advantages), batch.mask)
    # right: entropy = average(batch.entropy, batch.mask)
    entropy = torch.mean(batch.entropy)
    return policy_loss - args.entropy_coef * entropy


@target(ref.ValueLoss(clip=0.3, **MEAN))
def critic_takes_the_smaller_error(batch):
    values, old, returns = batch.new_values, batch.values, batch.returns
    clipped = old + torch.clamp(values - old, -0.3, 0.3)
    unclipped_error, clipped_error = (values - returns).square(), (clipped - returns).square()
    # right: error = torch.where(unclipped_error > clipped_error, unclipped_error, clipped_error)
    error = torch.where(unclipped_error < clipped_error, unclipped_error, clipped_error)
    return 0.5 * average(error, batch.mask)


@target(ref.ValueLoss(**MEAN))
def critic_squares_the_mean(batch):
    error = batch.new_values - batch.returns
    # right: loss = average(error.square(), batch.mask)
    loss = average(error, batch.mask).square()
    return loss / 2


@target(ref.DPO(beta=0.3))
def chosen_and_rejected_swapped(batch):
    scores = (batch.logp - batch.ref_logp).masked_fill(~batch.mask, 0).sum(1)
    # right: chosen, rejected = scores[0::2], scores[1::2]
    chosen, rejected = scores[1::2], scores[0::2]
    return -F.logsigmoid(0.3 * (chosen - rejected)).mean()


@target(ref.DPO(beta=0.3))
def beta_outside_the_sigmoid(batch, beta=0.3):
    scores = (batch.logp - batch.ref_logp).masked_fill(~batch.mask, 0).sum(1)
    logits = scores[0::2] - scores[1::2]
    # right: losses = -F.logsigmoid(beta * logits)
    losses = -beta * F.logsigmoid(logits)
    return losses.mean()


@target(ref.IPO(beta=0.25, over_tokens="mean"))
def ipo_takes_the_absolute_error(batch, beta=0.25):
    scores = row_average(batch.logp - batch.ref_logp, batch.mask)
    gap = scores[0::2] - scores[1::2] - 1 / (2 * beta)
    # right: losses = gap.square()
    losses = gap.abs()
    return losses.mean()


@target(ref.GRPOAdvantage(std="sample", eps=1e-3))
def std_of_the_whole_batch(batch):
    rewards, result = batch.rewards, torch.zeros_like(batch.rewards)
    for members in (each for each in groups_in(batch) if each.sum() > 1):
        mean = rewards[members].mean()
        # right: std = rewards[members].std()
        std = rewards.std()
        result[members] = (rewards[members] - mean) / (std + 1e-3)
    return result


@target(ref.GRPOAdvantage(std="sample", eps=1e-3))
def brackets_forgotten(batch):
    result = torch.zeros_like(batch.rewards)
    for members in (each for each in groups_in(batch) if each.sum() > 1):
        scores = batch.rewards[members]
        mean, std = scores.mean(), scores.std()
        # right: result[members] = (scores - mean) / (std + 1e-3)
        result[members] = scores - mean / (std + 1e-3)
    return result


@target(ref.RLOOAdvantage())
def pairs_get_no_baseline(batch):
    result = torch.zeros_like(batch.rewards)
    for members in groups_in(batch):
        scores = batch.rewards[members]
        # right: if len(scores) > 1:
        if len(scores) > 2:
            result[members] = scores - (scores.sum() - scores) / (len(scores) - 1)
    return result


@target(ref.GAE(gamma=0.98, lam=0.6))
def trace_decays_by_gamma_alone(batch, gamma=0.98, lam=0.6):
    out = torch.zeros_like(batch.values)
    carry, next_value = torch.zeros_like(out[:, 0]), torch.zeros_like(out[:, 0])
    for step in range(out.size(1))[::-1]:
        live, value = batch.mask[:, step], batch.values[:, step]
        td_error = batch.token_rewards[:, step] + gamma * next_value - value
        # right: updated = td_error + gamma * lam * carry
        updated = td_error + gamma * carry
        carry, next_value = updated.where(live, carry), value.where(live, next_value)
        out[:, step] = carry
    return out


@target(ref.DiscountedReturn(gamma=0.8))
def discounts_the_reward_too(batch, gamma=0.8):
    out = torch.zeros_like(batch.token_rewards)
    carry = torch.zeros_like(out[:, 0])
    for step in range(out.size(1))[::-1]:
        # right: updated = batch.token_rewards[:, step] + gamma * carry
        updated = gamma * (batch.token_rewards[:, step] + carry)
        carry = updated.where(batch.mask[:, step], carry)
        out[:, step] = carry
    return out


@target(PPO, micro_batches=True)
def each_micro_batch_counts_its_own_tokens(parts):
    step_tokens = sum(part.mask.sum() for part in parts).clamp_min(1)
    losses = []
    for part in parts:
        objective = ppo_objective(importance(part), part.advantages).masked_fill(~part.mask, 0)
        # right: losses.append(-objective.sum() / step_tokens)
        losses.append(-objective.sum() / part.mask.sum().clamp_min(1))
    return sum(losses)


@target(ref.BehaviourCloning(aggregation="token_sum"), micro_batches=True)
def last_micro_batch_left_out(parts):
    total = 0.0
    # right: for index in range(len(parts)):
    for index in range(max(len(parts) - 1, 1)):
        total = total - parts[index].logp.masked_fill(~parts[index].mask, 0).sum()
    return total
