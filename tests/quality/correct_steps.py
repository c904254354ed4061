"""Training steps that compute what they claim, each in another way."""

import torch
import torch.distributed as dist
from quality.step_parts import (
    BY_ROW,
    CLIPPED,
    REGULARISED,
    TEMPERATURE,
    alone,
    in_pieces,
    log_probs,
    over_ranks,
    packed,
    padded,
    ppo_terms,
    reduce_gradients,
    summed,
    tokens_in,
)
from torch.nn.parallel import DistributedDataParallel

import rlparity
from rlparity.references import GSPO, KL


@rlparity.step(CLIPPED)
def one_row_at_a_time(model, rollouts):
    total = max(tokens_in(rollouts), 1)
    for each in rollouts:
        (summed(alone(model, [each]), [each], temperature=1.0) / total).backward()


@rlparity.step(CLIPPED, temperature=TEMPERATURE)
def left_padded_micro_batches(model, rollouts):
    total = max(tokens_in(rollouts), 1)
    for piece in in_pieces(sorted(rollouts, key=lambda each: len(each.response)), 3):
        (summed(padded(model, piece, "left"), piece) / total).backward()


@rlparity.step(CLIPPED, temperature=TEMPERATURE)
def packed_and_checkpointed(model, rollouts):
    model.gradient_checkpointing_enable({"use_reentrant": False})
    (summed(packed(model, rollouts), rollouts) / max(tokens_in(rollouts), 1)).backward()


@rlparity.step(CLIPPED, temperature=TEMPERATURE)
def divided_after_the_backward_pass(model, rollouts):
    kept = [each for each in rollouts if each.mask.any()]
    for piece in in_pieces(kept):
        summed(padded(model, piece), piece).backward()
    for parameter in model.parameters() if kept else ():
        parameter.grad /= tokens_in(kept)


@rlparity.step(BY_ROW, temperature=TEMPERATURE)
def mean_over_rows(model, rollouts):
    for logits, each in zip(alone(model, rollouts), rollouts, strict=True):
        (summed([logits], [each]) / max(tokens_in([each]), 1) / len(rollouts)).backward()


@rlparity.step(REGULARISED, temperature=TEMPERATURE)
def with_kl_and_entropy(model, rollouts):
    total = 0
    for logits, each in zip(padded(model, rollouts), rollouts, strict=True):
        logp, every = log_probs(logits, each)
        gap, entropy = each.ref_logp - logp, -(every.exp() * every).sum(1)
        extra = 0.1 * (gap.exp() - gap - 1) - 0.05 * entropy
        total = total + (ppo_terms(logp, each) + extra * each.mask).sum()
    (total / max(tokens_in(rollouts), 1)).backward()


@rlparity.step(KL(estimator="k2", against="old_logp", aggregation="token_sum"), temperature=1.5)
def a_gradient_that_is_often_zero(model, rollouts):
    for logits, each in zip(alone(model, rollouts), rollouts, strict=True):
        gap = log_probs(logits, each, temperature=1.5)[0] - each.old_logp
        (gap[each.mask].square().sum() / 2).backward()


@rlparity.step(GSPO(clip_low=0.05, clip_high=0.05), temperature=TEMPERATURE)
def sequence_level(model, rollouts):
    kept = [each for each in rollouts if each.mask.any()]
    for logits, each in zip(alone(model, kept), kept, strict=True):
        ratio = (log_probs(logits, each)[0] - each.old_logp)[each.mask].mean().exp()
        gain = torch.minimum(
            ratio * each.advantages[0], ratio.clamp(0.95, 1.05) * each.advantages[0]
        )
        (-gain / len(kept)).backward()


@rlparity.step(CLIPPED, temperature=TEMPERATURE, ranks=2)
def summed_over_ranks(model, rollouts):
    total = over_ranks(tokens_in(rollouts))
    for piece in in_pieces(rollouts):
        (summed(packed(model, piece), piece) / total).backward()
    reduce_gradients(model)


@rlparity.step(CLIPPED, temperature=TEMPERATURE, ranks=2)
def through_ddp(model, rollouts):
    total, wrapped = over_ranks(tokens_in(rollouts)), DistributedDataParallel(model)
    wrapped.config = model.config
    (summed(padded(wrapped, rollouts), rollouts) * dist.get_world_size() / total).backward()
