"""What the correct and the faulty training steps are made of."""

import torch
import torch.distributed as dist
from torch.nn.utils.rnn import pad_sequence

from rlparity.references import KL, PPO, Entropy, Scaled, Sum

TEMPERATURE = 0.7
CLIPPED = PPO(clip_low=0.2, clip_high=0.28, aggregation="token_mean")
BY_ROW = PPO(clip_low=0.2, clip_high=0.28, aggregation="seq_mean_token_mean")
REGULARISED = Sum(
    first=CLIPPED,
    second=Sum(
        first=Scaled(inner=KL(estimator="k3", aggregation="token_mean"), factor=0.1),
        second=Scaled(inner=Entropy(aggregation="token_mean"), factor=-0.05),
    ),
)


def ids_of(rollout):
    return torch.cat([rollout.prompt, rollout.response])


def of_response(logits, rollout, shift=0):
    """From the logits of one unpadded sequence, those that predict its response."""
    start = len(rollout.prompt) - 1 + shift
    return logits[start : start + len(rollout.response)]


def alone(model, rollouts):
    return [model(ids_of(each)[None]).logits[0] for each in rollouts]


def padded(model, rollouts, side="right", attend=None, **more):
    rows = [ids_of(each) for each in rollouts]
    ids = pad_sequence(rows, True, model.config.pad_token_id, side)
    real = pad_sequence([torch.ones_like(row) for row in rows], True, 0, side)
    logits = model(ids, attention_mask=real if attend is None else attend(ids), **more).logits
    return [each[kept.bool()] for each, kept in zip(logits, real, strict=True)]


def packed(model, rollouts, apart=True):
    rows = [ids_of(each) for each in rollouts]
    owner = torch.cat([torch.full_like(row, n) for n, row in enumerate(rows)])
    visible = ((owner[:, None] == owner) | (not apart)).tril()
    positions = torch.cat([torch.arange(len(row)) for row in rows])
    output = model(
        torch.cat(rows)[None], attention_mask=visible[None, None], position_ids=positions[None]
    )
    return output.logits[0].split([len(row) for row in rows])


def log_probs(logits, rollout, temperature=TEMPERATURE, shift=0):
    every = (of_response(logits, rollout, shift) / temperature).log_softmax(-1)
    return every.gather(1, rollout.response[:, None])[:, 0], every


def ppo_terms(logp, rollout, high=1.28):
    ratio, advantages = (logp - rollout.old_logp).exp(), rollout.advantages
    return -torch.minimum(ratio * advantages, ratio.clamp(0.8, high) * advantages) * rollout.mask


def summed(logits, rollouts, **how):
    pairs = zip(logits, rollouts, strict=True)
    return sum(ppo_terms(log_probs(x, each, **how)[0], each).sum() for x, each in pairs)


def tokens_in(rollouts):
    return sum(int(each.mask.sum()) for each in rollouts)


def in_pieces(rollouts, size=2):
    return [rollouts[start : start + size] for start in range(0, len(rollouts), size)]


def over_ranks(number):
    total = torch.tensor(number)
    dist.all_reduce(total)
    return max(int(total), 1)


def reduce_gradients(model, mean=False):
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad)
        parameter.grad /= dist.get_world_size() if mean else 1
