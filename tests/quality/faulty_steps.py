"""Training steps with one fault each. FAULTS has the stage, and words that the finding needs."""

from dataclasses import replace

import torch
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

import rlparity

FAULTS = {}


def faulty(stage, words="", claim=CLIPPED, ranks=1):
    def mark(function):
        FAULTS[function.__name__] = stage, words
        return rlparity.step(claim, temperature=TEMPERATURE, ranks=ranks)(function)

    return mark


def mean(logits, rollouts, total=None, **how):
    return summed(logits, rollouts, **how) / max(total or tokens_in(rollouts), 1)


@faulty("log-probs")
def temperature_dropped(model, rollouts):
    mean(padded(model, rollouts), rollouts, temperature=1.0).backward()


@faulty("log-probs")
def logits_shifted_by_one(model, rollouts):
    mean(padded(model, rollouts), rollouts, shift=1).backward()


@faulty("log-probs")
def packed_rows_see_each_other(model, rollouts):
    mean(packed(model, rollouts, apart=False), rollouts).backward()


@faulty("log-probs")
def left_padding_is_attended(model, rollouts):
    mean(padded(model, rollouts, "left", torch.ones_like), rollouts).backward()


@faulty("log-probs")
def attention_mask_from_the_pad_id(model, rollouts):
    logits = padded(model, rollouts, attend=lambda ids: ids != model.config.pad_token_id)
    mean(logits, rollouts).backward()


@faulty("log-probs", "No gradient reaches model.layers.1.self_attn.q_proj.bias")
def one_bias_is_frozen(model, rollouts):
    model.model.layers[1].self_attn.q_proj.bias.requires_grad_(False)
    mean(alone(model, rollouts), rollouts).backward()


@faulty("log-probs")
def tied_head_is_detached(model, rollouts):
    if model.config.tie_word_embeddings:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.detach(), False)
    mean(alone(model, rollouts), rollouts).backward()


@faulty("log-probs")
def long_rows_lose_their_context(model, rollouts):
    def windowed(ids):
        distance = torch.arange(ids.shape[1])[:, None] - torch.arange(ids.shape[1])
        return ((distance >= 0) & (distance < 128)).expand(len(ids), 1, -1, -1)

    mean(padded(model, rollouts, attend=windowed), rollouts).backward()


@faulty("loss", "Clips symmetrically")
def upper_clip_is_the_lower(model, rollouts):
    pairs = zip(alone(model, rollouts), rollouts, strict=True)
    terms = [ppo_terms(log_probs(x, each)[0], each, high=1.2).sum() for x, each in pairs]
    (sum(terms) / max(tokens_in(rollouts), 1)).backward()


@faulty("loss", "holes")
def tool_output_is_trained_on(model, rollouts):
    whole = [replace(each, mask=each.mask | each.mask.any()) for each in rollouts]
    mean(alone(model, whole), whole).backward()


@faulty("loss")
def tokens_after_an_eos_id_are_masked(model, rollouts):
    ends = [each.response == model.config.eos_token_id for each in rollouts]
    pairs = zip(rollouts, ends, strict=True)
    cut = [replace(each, mask=each.mask & (end.cumsum(0) <= end)) for each, end in pairs]
    mean(alone(model, cut), cut).backward()


@faulty("loss", "None of the terms", claim=REGULARISED)
def kl_and_entropy_are_left_out(model, rollouts):
    mean(alone(model, rollouts), rollouts).backward()


@faulty("loss", "mean over", claim=BY_ROW)
def token_mean_for_a_mean_over_rows(model, rollouts):
    mean(padded(model, rollouts), rollouts).backward()


@faulty("accumulation", "mean of means")
def mean_of_micro_batch_means(model, rollouts):
    for piece in (pieces := in_pieces(rollouts)):
        (mean(padded(model, piece), piece) / len(pieces)).backward()


@faulty("accumulation", "number of micro-batches")
def micro_batch_means_are_summed(model, rollouts):
    for piece in in_pieces(rollouts, 3):
        mean(padded(model, piece), piece).backward()


@faulty("accumulation", "never reach")
def last_incomplete_micro_batch_is_dropped(model, rollouts):
    for piece in in_pieces(rollouts, 3):
        if len(piece) == 3:
            mean(padded(model, piece), piece, tokens_in(rollouts)).backward()


@faulty("accumulation", "never reach")
def gradients_are_zeroed_between_micro_batches(model, rollouts):
    for piece in in_pieces(rollouts, 4):
        model.zero_grad()
        mean(padded(model, piece), piece, tokens_in(rollouts)).backward()


@faulty("accumulation", "twice")
def padded_with_its_own_first_rows(model, rollouts):
    filled = rollouts + rollouts[: -len(rollouts) % 3]
    mean(padded(model, filled), filled, tokens_in(rollouts)).backward()


@faulty("accumulation", "has the advantages of row")
def sorted_without_their_advantages(model, rollouts):
    by_length = sorted(rollouts, key=lambda each: len(each.response))
    table = torch.nn.utils.rnn.pad_sequence([each.advantages for each in rollouts], True)
    pairs = zip(by_length, table, strict=True)
    mixed = [replace(each, advantages=row[: len(each.response)]) for each, row in pairs]
    mean(padded(model, mixed), mixed).backward()


@faulty("accumulation", "mean of means", ranks=2)
def each_rank_divides_by_its_own_tokens(model, rollouts):
    mean(padded(model, rollouts), rollouts).backward()
    reduce_gradients(model, mean=True)


@faulty("accumulation", "number of ranks", ranks=2)
def global_mean_is_averaged_again(model, rollouts):
    mean(padded(model, rollouts), rollouts, over_ranks(tokens_in(rollouts))).backward()
    reduce_gradients(model, mean=True)


@faulty("accumulation", "different gradients", ranks=2)
def only_rank_zero_gets_the_sum(model, rollouts):
    mean(padded(model, rollouts), rollouts, over_ranks(tokens_in(rollouts))).backward()
    for parameter in model.parameters():
        total = parameter.grad.clone()
        torch.distributed.all_reduce(total)
        if torch.distributed.get_rank() == 0:
            parameter.grad = total


@rlparity.step(CLIPPED, temperature=TEMPERATURE, ranks=2)
def shifted_and_if_tied_not_reduced(model, rollouts):
    """Two faults, and so not in FAULTS."""
    mean(padded(model, rollouts), rollouts, over_ranks(tokens_in(rollouts)), shift=1).backward()
    if not model.config.tie_word_embeddings:
        reduce_gradients(model)


@rlparity.step(CLIPPED, temperature=TEMPERATURE, ranks=2)
def averaged_again_and_if_tied_a_second_rank_raises(model, rollouts):
    """Two faults that only `split` sees."""
    mean(padded(model, rollouts), rollouts, over_ranks(tokens_in(rollouts))).backward()
    reduce_gradients(model, mean=True)
    if model.config.tie_word_embeddings and torch.distributed.get_rank():
        raise KeyError("lm_head.weight")


@rlparity.step(CLIPPED, temperature=TEMPERATURE)
def last_row_alone(model, rollouts):
    for piece in (pieces := [*filter(None, (rollouts[-1:], rollouts[:-1]))]):
        (mean(padded(model, piece), piece) / len(pieces)).backward()
