"""An autoregressive policy small enough to enumerate, and its online training loop."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from rlparity.families import Tensors
from rlparity.model.toy import MAX_LENGTH, Curves, Toy

Loss = Callable[[Tensors], Tensors]
"""From a batch's fields to the loss's gradient on `logp`, and on `entropy` if it has one."""

_WORDS, _REWARDED, _END = (0, 1), 1, 2
_PREFIXES = [p for n in range(MAX_LENGTH) for p in itertools.product(_WORDS, repeat=n)]
RESPONSES = [(*p, _END) for p in _PREFIXES] + list(itertools.product(_WORDS, repeat=MAX_LENGTH))


def _by_slot(entry: Callable[[tuple[int, ...], int], int]) -> Tensor:
    slots = range(MAX_LENGTH)
    return torch.tensor([[entry(r, t) if t < len(r) else 0 for t in slots] for r in RESPONSES])


_STATE = _by_slot(lambda response, t: _PREFIXES.index(response[:t]))
_TOKEN = _by_slot(lambda response, t: response[t])
_MASK = _by_slot(lambda response, t: 1).bool()
_REWARD = (_TOKEN == _REWARDED).sum(1).double() / MAX_LENGTH


class LossFailed(Exception):
    """The loss gave no usable gradient. The message completes "it stopped: "."""


@dataclass(frozen=True)
class Policy:
    logits: Tensor
    """One row for each prefix of a response."""

    @staticmethod
    def uniform() -> "Policy":
        return Policy(torch.zeros(len(_PREFIXES), len(_WORDS) + 1, dtype=torch.float64))

    def logp(self) -> Tensor:
        """Of every token of every response; 0 in the padding."""
        return self.logits.log_softmax(1)[_STATE, _TOKEN] * _MASK

    def entropy(self) -> Tensor:
        logp = self.logits.log_softmax(1)
        return -(logp.exp() * logp).sum(1)[_STATE] * _MASK

    def probabilities(self) -> Tensor:
        return self.logp().sum(1).exp()

    def reward(self) -> float:
        return float(self.probabilities() @ _REWARD)

    def kl(self, other: "Policy") -> float:
        return float(self.probabilities() @ (self.logp() - other.logp()).sum(1))


class Samples:
    """One round's samples, with the log-probs of the policy that drew them."""

    def __init__(self, policy: Policy, toy: Toy, generator: torch.Generator) -> None:
        rows, self._padding = toy.groups * toy.group_size, (0, toy.width - MAX_LENGTH)
        # By inversion, so that two nearly equal policies draw the same responses from one seed.
        chance = torch.rand(rows, generator=generator, dtype=torch.float64)
        self._drawn = torch.searchsorted(policy.probabilities().cumsum(0)[:-1], chance)
        mask, rewards, old_logp = (
            self._padded(_MASK),
            _REWARD[self._drawn],
            self._padded(policy.logp()),
        )
        grouped = rewards.view(toy.groups, -1)
        advantages = (grouped - grouped.mean(1, True)) / (grouped.std(1, keepdim=True) + 1e-6)
        is_last = torch.arange(toy.width) == mask.sum(1, keepdim=True) - 1
        self._fixed = {
            "mask": mask,
            "old_logp": old_logp,
            "rollout_logp": old_logp,
            "ref_logp": self._padded(Policy.uniform().logp()),
            "rewards": rewards,
            "token_rewards": rewards[:, None] * is_last,
            "group": torch.arange(rows) // toy.group_size,
            "advantages": advantages.reshape(-1, 1).repeat(1, toy.width),
        }

    def _padded(self, by_response: Tensor) -> Tensor:
        return torch.nn.functional.pad(by_response[self._drawn], self._padding)

    def batch(self, policy: Policy) -> Tensors:
        current = {"logp": policy.logp(), "entropy": policy.entropy()}
        return self._fixed | {name: self._padded(x) for name, x in current.items()}


def train(loss: Loss, toy: Toy) -> Curves:
    start = policy = Policy.uniform()
    generator = torch.Generator().manual_seed(toy.seed % 2**63)
    reward, kl = [policy.reward()], [0.0]
    for round_number in range(1, toy.rounds + 1):
        rollout = Samples(policy, toy, generator)
        try:
            for _ in range(toy.updates):
                policy = _updated(policy, rollout, loss, toy.learning_rate)
        except LossFailed as error:
            return Curves(reward=reward, kl=kl, stopped=f"{error} in round {round_number}")
        reward.append(policy.reward())
        kl.append(policy.kl(start))
    return Curves(reward=reward, kl=kl)


def _updated(policy: Policy, rollout: Samples, loss: Loss, learning_rate: float) -> Policy:
    logits = policy.logits.detach().requires_grad_()
    with torch.enable_grad():
        batch = rollout.batch(Policy(logits))
        gradients = loss({name: x.detach() for name, x in batch.items()})
        names = [name for name in ("logp", "entropy") if name in gradients]
        if not names:
            return policy
        (step,) = torch.autograd.grad(
            [batch[k] for k in names], logits, [gradients[k] for k in names]
        )
    updated = Policy(policy.logits - learning_rate * step)
    if not updated.logp().isfinite().all():
        raise LossFailed("the update was not finite")
    return updated
