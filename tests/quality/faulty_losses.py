"""Losses with one fault each, of the kinds that the frameworks' public trackers record."""

from dataclasses import dataclass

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
    LOW,
    RLOO_CLAIM,
    SAPO_CLAIM,
    advantages,
    by_group,
    gae,
    k3,
    kl_claim,
    log_ratio,
    normalised,
    ppo_claim,
    ppo_terms,
    ratio,
    row_means,
    surrogate,
    token_mean,
    token_sum,
)

import rlparity
from rlparity.references import GSPO, GRPOAdvantage

PPO, K3 = ppo_claim(), kl_claim()


@dataclass(frozen=True)
class Faulty:
    function: object
    check: str
    severity: str
    slots: int
    """The largest witness that is still as small as the fault allows, in rows × width."""
    diagnosis: str | None
    """Words that the diagnosis must hold; None where the library has no such cause."""


FAULTY: dict[str, Faulty] = {}


def faulty(claim, check, diagnosis=None, *, severity="wrong", slots=4, **options):
    def register(function):
        target = rlparity.target(claim, **options)(function)
        FAULTY[function.__name__] = Faulty(target, check, severity, slots, diagnosis)
        return target

    return register


# Denominators


@faulty(PPO, "padding", "padded size")
def mean_over_padding(b):
    return (ppo_terms(b) * b.mask).mean()


@faulty(K3, "padding", "padded size")
def kl_mean_over_padding(b):
    return k3(log_ratio(b, "ref_logp")).mean()


@faulty(ppo_claim("seq_mean_token_mean"), "padding", "padded size")
def rows_divided_by_width(b):
    return ppo_terms(b).mean(1).mean()


@faulty(PPO, "value", "longest row")
def divided_by_longest_row(b):
    return ppo_terms(b).sum() / (len(b.mask) * b.mask.sum(1).max()).clamp(min=1)


@faulty(PPO, "value", "Takes the mean over rows of each row's mean", slots=6)
def mean_of_row_means(b):
    return row_means(ppo_terms(b), b.mask).mean()


@faulty(ppo_claim("seq_mean_token_mean"), "value", "Takes the mean over valid tokens", slots=6)
def token_mean_for_row_mean(b):
    return token_mean(ppo_terms(b), b.mask)


@faulty(PPO, "value", "Takes the sum over tokens")
def sum_for_mean(b):
    return token_sum(ppo_terms(b), b.mask)


@faulty(PPO, "value", "Takes the mean over rows of each row's sum")
def divided_by_rows(b):
    return ppo_terms(b).sum() / len(b.mask)


@faulty(PPO, "value", "n + 1")
def one_added_to_the_count(b):
    return ppo_terms(b).sum() / (b.mask.sum() + 1)


@faulty(PPO, "value", "divided by the number of rows")
def averaged_twice(b):
    return token_mean(ppo_terms(b), b.mask) / len(b.mask)


@faulty(PPO, "value", "1.001")
def scaled_by_a_thousandth(b):
    return 1.001 * token_mean(ppo_terms(b), b.mask)


@faulty(PPO, "value")
def counts_only_nonzero_advantages(b):
    return ppo_terms(b).sum() / (advantages(b) != 0).sum().clamp(min=1)


# Masks


@faulty(PPO, "padding", "Ignores the mask")
def no_mask(b):
    return surrogate((b.logp - b.old_logp).exp(), b.advantages).mean()


@faulty(PPO, "padding", "every slot")
def unmasked_numerator(b):
    return surrogate((b.logp - b.old_logp).exp(), b.advantages).sum() / b.mask.sum().clamp(min=1)


@faulty(PPO, "value", "shifted")
def mask_shifted_by_one(b):
    terms = surrogate((b.logp - b.old_logp).exp(), b.advantages)
    return token_mean(terms, F.pad(b.mask[:, 1:], (0, 1)))


@faulty(PPO, "value", "last slot")
def last_token_dropped(b):
    return token_mean(ppo_terms(b)[:, :-1], b.mask[:, :-1])


@faulty(PPO, "padding", "right padding")
def mask_rebuilt_from_lengths(b):
    mask = torch.arange(b.mask.shape[1]) < b.mask.sum(1, keepdim=True)
    return token_mean(surrogate((b.logp - b.old_logp).exp(), b.advantages), mask)


@faulty(PPO, "value", "holes")
def tool_output_is_trained_on(b):
    span = (b.mask.cumsum(1) > 0) & (b.mask.flip(1).cumsum(1) > 0).flip(1)
    return token_mean(surrogate((b.logp - b.old_logp).exp(), b.advantages), span)


@faulty(PPO, "value")
def zero_logp_taken_for_padding(b):
    return token_mean(ppo_terms(b), b.mask & (b.logp != 0))


@faulty(None, "padding")
def advantages_whitened_over_padding(b):
    whitened = b.advantages - b.advantages.mean()
    return token_mean(surrogate(ratio(b), whitened), b.mask)


@faulty(None, "padding", "padded width")
def unclaimed_mean_over_padding(b):
    return ppo_terms(b).mean()


# Clips


@faulty(PPO, "value", "swapped")
def clips_swapped(b):
    return token_mean(surrogate(ratio(b), advantages(b), HIGH, LOW), b.mask)


@faulty(PPO, "value", "symmetrically")
def clip_high_ignored(b):
    return token_mean(surrogate(ratio(b), advantages(b), LOW, LOW), b.mask)


@faulty(PPO, "value", "not clip at all")
def no_clip(b):
    return token_mean(-ratio(b) * advantages(b), b.mask)


@faulty(PPO, "value", "min is missing")
def clip_without_min(b):
    return token_mean(-ratio(b).clamp(1 - LOW, 1 + HIGH) * advantages(b), b.mask)


@faulty(PPO, "value")
def max_for_min(b):
    r, a = ratio(b), advantages(b)
    return token_mean(-torch.max(r * a, r.clamp(1 - LOW, 1 + HIGH) * a), b.mask)


@faulty(PPO, "value")
def clip_in_log_space(b):
    r, a = ratio(b), advantages(b)
    return token_mean(-torch.min(r * a, log_ratio(b).clamp(-LOW, HIGH).exp() * a), b.mask)


@faulty(PPO, "value", "3 for the dual clip")
def undeclared_dual_clip(b):
    terms, a = ppo_terms(b), advantages(b)
    return token_mean(torch.where(a < 0, torch.min(terms, -3 * a), terms), b.mask)


@faulty(ppo_claim(dual_clip=3.0), "value")
def dual_clip_on_both_signs(b):
    return token_mean(torch.min(ppo_terms(b), -3 * advantages(b)), b.mask)


@faulty(PPO, "gradient", "straight through")
def straight_through_clip(b):
    r, a = ratio(b), advantages(b)
    return token_mean(ppo_terms(b).detach() - (r - r.detach()) * a, b.mask)


# Ratios, signs and stop-gradients


@faulty(PPO, "value", "opposite sign")
def objective_not_negated(b):
    return -token_mean(ppo_terms(b), b.mask)


@faulty(PPO, "value", "wrong way round")
def ratio_upside_down(b):
    return token_mean(surrogate((-log_ratio(b)).exp(), advantages(b)), b.mask)


@faulty(PPO, "value", "Reads ref_logp")
def ratio_to_the_reference(b):
    return token_mean(surrogate(log_ratio(b, "ref_logp").exp(), advantages(b)), b.mask)


@faulty(PPO, "value", "Reads logp")
def always_on_policy(b):
    r = torch.where(b.mask, b.logp - b.logp.detach(), 0.0).exp()
    return token_mean(surrogate(r, advantages(b)), b.mask)


@faulty(CISPO_CLAIM, "gradient", "stop-gradient")
def cispo_without_stop_gradient(b):
    return token_mean(-ratio(b).clamp(max=1 + HIGH) * advantages(b) * b.logp, b.mask)


@faulty(CISPO_CLAIM, "value", "symmetrically")
def cispo_clipped_below(b):
    weight = ratio(b).clamp(1 - HIGH, 1 + HIGH).detach()
    return token_mean(-weight * advantages(b) * b.logp, b.mask)


@faulty(K3, "gradient", "stop-gradient")
def kl_detached(b):
    return token_mean(k3(log_ratio(b, "ref_logp")).detach(), b.mask)


@faulty(K3, "value", "wrong way round")
def kl_reversed(b):
    return token_mean(k3(-log_ratio(b, "ref_logp")), b.mask)


@faulty(K3, "value", "k2")
def k2_for_k3(b):
    return token_mean(log_ratio(b, "ref_logp") ** 2 / 2, b.mask)


@faulty(kl_claim("k2"), "value", "2 times")
def k2_without_the_half(b):
    return token_mean(log_ratio(b, "ref_logp") ** 2, b.mask)


def _gspo(log_s, b):
    return surrogate(log_s.exp(), b.advantages[:, 0], 3e-4, 4e-4)[b.mask.any(1)].sum() / b.mask.any(
        1
    ).sum().clamp(min=1)


@faulty(SAPO_CLAIM, "value", "temperatures")
def sapo_temperatures_swapped(b):
    tau = torch.where(advantages(b) > 0, b.logp.new_tensor(1.05), 1.0)
    return token_mean(-4 / tau * torch.sigmoid(tau * (ratio(b) - 1)) * advantages(b), b.mask)


@faulty(GSPO_CLAIM, "value", "Adds up each row")
def gspo_without_length_normalisation(b):
    return _gspo(log_ratio(b).sum(1), b)


@faulty(GSPO_CLAIM, "padding")
def gspo_normalised_by_width(b):
    return _gspo(log_ratio(b).mean(1), b)


@faulty(GSPO_CLAIM, "value", "Computes PPO")
def token_ratios_for_gspo(b):
    return row_means(surrogate(ratio(b), advantages(b), 3e-4, 4e-4), b.mask).mean()


def _dppo(b, gated, kl_counts=True):
    penalty = 1e-3 * log_ratio(b) ** 2 * (kl_counts | ~gated)
    return token_sum(-advantages(b) * ratio(b) * ~gated + penalty, b.mask)


@faulty(DPPO_CLAIM, "value")
def dppo_gate_ignores_the_sign(b):
    return _dppo(b, (b.logp.exp() - b.old_logp.exp()).abs() > 0.2)


@faulty(DPPO_CLAIM, "value")
def dppo_gate_drops_the_kl_term(b):
    moved = b.logp.exp() - b.old_logp.exp()
    return _dppo(b, torch.where(b.advantages > 0, moved > 0.2, moved < -0.2), kl_counts=False)


@faulty(DPO_CLAIM, "value", "Adds up the margins of all pairs", slots=8)
def dpo_pairs_merged(b):
    sums = log_ratio(b, "ref_logp").sum(1)
    return -F.logsigmoid(0.1 * (sums[0::2].sum() - sums[1::2].sum()))


@faulty(DPO_CLAIM, "value", "Averages each response")
def dpo_length_normalised(b):
    means = row_means(log_ratio(b, "ref_logp"), b.mask)
    return -F.logsigmoid(0.1 * (means[0::2] - means[1::2])).mean()


# Faults that need particular input


@faulty(K3, "value", "10")
def k3_capped(b):
    return token_mean(k3(log_ratio(b, "ref_logp")).clamp(max=10), b.mask)


@faulty(PPO, "value", "10")
def log_ratio_capped_at_ten(b):
    return token_mean(surrogate(log_ratio(b).clamp(-10, 10).exp(), advantages(b)), b.mask)


@faulty(PPO, "value")
def epsilon_in_a_ratio_of_probabilities(b):
    r = torch.where(b.mask, b.logp.exp() / (b.old_logp.exp() + 1e-10), 1.0)
    return token_mean(surrogate(r, advantages(b)), b.mask)


@faulty(PPO, "value", "−20")
def log_probs_floored(b):
    d = torch.where(b.mask, b.logp.clamp(min=-20) - b.old_logp.clamp(min=-20), 0.0)
    return token_mean(surrogate(d.exp(), advantages(b)), b.mask)


@faulty(PPO, "value", "±10")
def advantages_capped(b):
    return token_mean(surrogate(ratio(b), advantages(b).clamp(-10, 10)), b.mask)


@faulty(PPO, "value", slots=1100)
def rows_truncated_at_1024(b):
    return token_mean(ppo_terms(b)[:, :1024], b.mask[:, :1024])


@faulty(ppo_claim("seq_mean_token_mean"), "gradient", slots=514)
def lengths_counted_in_bfloat16(b):
    lengths = b.mask.sum(1).bfloat16().clamp(min=1)
    return (ppo_terms(b).sum(1) / lengths.to(b.logp.dtype)).mean()


@faulty(PPO, "value", slots=140)
def last_chunk_of_rows_dropped(b):
    rows = len(b.mask) // 64 * 64 or len(b.mask)
    return token_mean(ppo_terms(b)[:rows], b.mask[:rows])


@faulty(PPO, "value")
def transposed_when_square(b):
    a = b.advantages.T if b.advantages.shape[0] == b.advantages.shape[1] else b.advantages
    return token_mean(surrogate(ratio(b), a), b.mask)


@faulty(PPO, "value")
def squeeze_broadcasts_at_width_one(b):
    return token_mean(surrogate(ratio(b), advantages(b).squeeze(-1)), b.mask)


@faulty(ppo_claim("seq_mean_token_mean"), "runs")
def squeeze_breaks_one_row(b):
    return row_means(ppo_terms(b).squeeze(0), b.mask.squeeze(0)).mean()


@faulty(PPO, "value")
def ratio_rounded_to_half_precision(b):
    r = log_ratio(b).clamp(max=80).bfloat16().to(b.logp.dtype).exp()
    return token_mean(surrogate(r, advantages(b)), b.mask)


# Micro-batches


@faulty(PPO, "split", "mean of means", micro_batches=True, slots=6)
def mean_of_micro_batch_means(parts):
    return sum(token_mean(ppo_terms(b), b.mask) for b in parts) / len(parts)


@faulty(PPO, "split", "holds a token", micro_batches=True, slots=6)
def mean_of_the_filled_micro_batches(parts):
    means = [token_mean(ppo_terms(b), b.mask) for b in parts if b.mask.any()]
    return sum(means) / len(means) if means else 0 * ppo_terms(parts[0]).sum()


@faulty(PPO, "split", "number of micro-batches", micro_batches=True)
def micro_batch_means_summed(parts):
    return sum(token_mean(ppo_terms(b), b.mask) for b in parts)


@faulty(PPO, "split", "divided by the number of micro-batches", micro_batches=True)
def accumulation_divided_twice(parts):
    tokens = sum(b.mask.sum() for b in parts).clamp(min=1)
    return sum(ppo_terms(b).sum() / tokens for b in parts) / len(parts)


@faulty(PPO, "split", "by its rows", micro_batches=True, slots=6)
def micro_batches_weighted_by_rows(parts):
    rows = sum(len(b.mask) for b in parts)
    return sum(token_mean(ppo_terms(b), b.mask) * len(b.mask) / rows for b in parts)


@faulty(ppo_claim("seq_mean_token_mean"), "split", "mean of means", micro_batches=True)
def uneven_micro_batches_weigh_the_same(parts):
    return sum(row_means(ppo_terms(b), b.mask).mean() for b in parts) / len(parts)


# Advantages


@faulty(GRPO_CLAIM, "value", "n − 1")
def population_std(b):
    return by_group(b, lambda r: (r - r.mean()) / (r.std(unbiased=False) + 1e-6))


@faulty(GRPO_CLAIM, "value", "under the square root")
def eps_under_the_root(b):
    return by_group(b, lambda r: (r - r.mean()) / (r.var() + 1e-6).sqrt())


@faulty(GRPO_CLAIM, "value", "0.0001 for eps")
def larger_eps(b):
    return by_group(b, lambda r: (r - r.mean()) / (r.std() + 1e-4))


@faulty(GRPO_CLAIM, "value", "contiguous")
def groups_taken_as_contiguous(b):
    return by_group(b, normalised, b.group.unique_consecutive(return_inverse=True)[1])


@faulty(GRPO_CLAIM, "value", "whole batch")
def groups_ignored(b):
    return by_group(b, normalised, torch.zeros_like(b.group))


@faulty(GRPO_CLAIM, "value", "group of one")
def singleton_keeps_its_reward(b):
    alone = (b.group[:, None] == b.group).sum(1) == 1
    return torch.where(alone, b.rewards, by_group(b, normalised))


@faulty(GRPO_CLAIM, "runs")
def group_ids_used_as_indices(b):
    return by_group(b, normalised) * (torch.bincount(b.group)[b.group] > 0)


@faulty(RLOO_CLAIM, "value")
def baseline_includes_own_reward(b):
    return by_group(b, lambda r: r - r.mean())


@faulty(GAE_CLAIM, "padding", "Ignores the mask")
def gae_ignores_the_mask(b):
    return gae(b.token_rewards, b.values, torch.ones_like(b.mask))


@faulty(GAE_CLAIM, "value", "across a hole")
def gae_discounts_across_holes(b):
    return gae(b.token_rewards * b.mask, b.values * b.mask, torch.ones_like(b.mask))


@faulty(GAE_CLAIM, "value")
def gae_bootstraps_from_the_last_slot(b):
    return gae(b.token_rewards, b.values, b.mask, last_value=b.values[:, -1])


@faulty(GAE_CLAIM, "value", "Leaves γ out")
def gae_trace_without_gamma(b):
    return gae(b.token_rewards, b.values, b.mask, lam=0.95 / GAMMA)


# State and side effects


@faulty(PPO, "purity")
def advantages_masked_in_place(b):
    return token_mean(surrogate(ratio(b), b.advantages.masked_fill_(~b.mask, 0.0)), b.mask)


_running = {"scale": 1.0}


@faulty(None, "purity", slots=8)
def running_scale_kept_between_calls(b):
    scale = float(advantages(b).abs().max().nan_to_num(1.0).clamp(0.1, 10))
    _running["scale"] = 0.5 * _running["scale"] + 0.5 * scale
    return token_mean(ppo_terms(b), b.mask) / _running["scale"]


_counts = {}


@faulty(PPO, "value", slots=42)
def token_count_cached_by_shape(b):
    return ppo_terms(b).sum() / _counts.setdefault(b.mask.shape, b.mask.sum().clamp(min=1))


@faulty(None, "order")
def first_row_taken_as_baseline(b):
    return token_mean(-(b.rewards - b.rewards[0])[:, None] * b.logp, b.mask)


# Fragile, or only worth a note


@faulty(PPO, "poison", severity="fragile")
def masked_by_multiplication(b):
    terms = surrogate((b.logp - b.old_logp).clamp(max=80).exp(), b.advantages)
    return (terms * b.mask).sum() / b.mask.sum().clamp(min=1)


@faulty(PPO, "poison", severity="fragile")
def masked_after_the_exponential(b):
    return token_mean(surrogate((b.logp - b.old_logp).exp(), b.advantages), b.mask)


@faulty(PPO, "empty", severity="fragile")
def all_false_mask_divides_by_zero(b):
    return ppo_terms(b).sum() / b.mask.sum()


@faulty(ppo_claim("seq_mean_token_mean"), "empty", severity="fragile")
def empty_row_divides_by_zero(b):
    return (ppo_terms(b).sum(1) / b.mask.sum(1)).mean()


@faulty({"advantages": None}, "filler", severity="fragile")
def advantage_is_divided_by_its_mask(b):
    return b.advantages.where(b.mask, 1.0) / b.mask


@faulty(PPO, "finite", severity="fragile")
def clipped_ratio_overflows(b):
    return token_mean(surrogate(log_ratio(b).exp(), advantages(b)), b.mask)


@faulty(GRPO_CLAIM, "ties", severity="fragile", slots=11)
def rounding_amplified_on_equal_rewards(b):
    return by_group(b, lambda r: (r - r.mean()) / (r.std() + 1e-6))


@faulty(GRPOAdvantage(std="sample", eps=1e-9), "ties", slots=16)
def rounding_amplified_into_a_signal(b):
    return by_group(b, lambda r: (r - r.mean()) / (r.std() + 1e-9))


@faulty(GRPO_CLAIM, "ties", slots=64)
def rounding_piled_up_in_a_large_group(b):
    def standardised(r):
        centred = r - r.new_zeros(1).index_add(0, torch.zeros(len(r), dtype=int), r) / len(r)
        return centred / ((centred.square().sum() / (len(r) - 1)).sqrt() + 1e-6)

    return by_group(b, standardised)


@faulty(PPO, "value", severity="note")
def value_offset_with_the_right_gradient(b):
    return token_mean(ppo_terms(b) + advantages(b), b.mask)


@faulty(PPO, "detach", severity="note")
def gradient_reaches_the_old_policy(b):
    return token_mean(ppo_terms(b), b.mask)


@faulty(PPO, "value", slots=5000)
def tokens_after_the_4096th_left_out(b):
    return token_mean(ppo_terms(b)[:, :4096], b.mask[:, :4096])


@faulty(PPO, "value", slots=600)
def rows_after_the_512th_left_out(b):
    return token_mean(ppo_terms(b)[:512], b.mask[:512])


@faulty(GRPO_CLAIM, "value", "caps its result", slots=64)
def advantage_capped_at_five(b):
    return by_group(b, normalised).clamp(-5, 5)


@faulty(GRPO_CLAIM, "value")
def group_ids_in_float32(b):
    b.group = b.group.float().long()
    return by_group(b, normalised)


@faulty(GSPO(clip_low=3e-4, clip_high=4e-4), "gradient", "Clips symmetrically")
def lower_clip_on_both_sides_of_a_narrow_band(b):
    ratio, own = row_means(log_ratio(b), b.mask).exp(), row_means(advantages(b), b.mask)
    rows = -torch.min(ratio * own, ratio.clamp(1 - 3e-4, 1 + 3e-4) * own)
    return token_mean(rows, b.mask.any(1))


@faulty(None, "effect", "trains nothing")
def detached_with_no_claim(b):
    return token_mean(ppo_terms(b), b.mask).detach()


@faulty({"advantages": None}, "monotone")
def baseline_minus_reward_with_no_claim(b):
    return by_group(b, lambda r: r.mean() - r)
