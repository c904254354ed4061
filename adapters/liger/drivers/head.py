"""A model's last layer that gives the batch's log-probs, since Liger's losses begin there."""

import math

import torch
from torch import Tensor

HALF = math.log(0.5)
STAND_IN = (
    "the model: logits under which each token has half of its probability in the batch, "
    "in every policy, so that none is certain"
)
FEW_WORDS = 5
MANY_WORDS = 4096 + 5
"""More than a block of any kernel holds, and no multiple of one."""
IGNORED = -100


def token_ids(mask: Tensor, words: int) -> Tensor:
    """From both ends of the vocabulary."""
    return (torch.arange(mask.numel(), device=mask.device).view(mask.shape) % 5 - 2) % words


def labels(mask: Tensor, words: int) -> Tensor:
    return token_ids(mask, words).where(mask, IGNORED)


def logits_of(logp: Tensor, mask: Tensor, words: int, temperature: float = 1.0) -> Tensor:
    """The sampled token's logit and the others' both move with `logp`, so both gradients count."""
    own = torch.nn.functional.one_hot(token_ids(mask, words), words).bool()
    halved = (logp.double() + HALF)[..., None]
    shares = torch.arange(words, device=mask.device).double().sin().where(~own, -math.inf)
    others = shares.log_softmax(-1).where(~own, 0.0) + (-halved.exp()).log1p()
    # A softmax takes no notice of a constant, and a kernel that skips normalising it would.
    return (temperature * (halved.where(own, others) + 1.5)).to(logp.dtype)


def in_the_states(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Hidden states and a weight whose product is the logits."""
    return logits, torch.eye(logits.shape[-1], dtype=logits.dtype, device=logits.device)


def in_the_weight(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The same product, with the gradient going through the weight."""
    slots = logits.shape[:-1]
    states = torch.eye(slots.numel(), dtype=logits.dtype, device=logits.device)
    return states.view(*slots, -1), logits.flatten(0, -2).T.contiguous()
