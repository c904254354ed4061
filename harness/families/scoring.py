"""What the float64 model makes of rollouts: the fields that references read, and gradients."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from rlparity.families.field import Tensors
from rlparity.references.core import tiny_model
from rlparity.references.core.tiny_model import EOS, Weights

NO_TOKEN = -1
REFERENCE_DISTANCE = 0.05
TRAINED = ("logp", "entropy", "new_values")
"""In the order of `tiny_model.predictions`."""
Ids = tuple[int, ...]


@dataclass(frozen=True)
class Models:
    """The three sets of weights of one step."""

    tied: bool
    drift: float
    """How far earlier updates have moved the policy since it generated the rollouts."""

    @property
    def old(self) -> Weights:
        return tiny_model.weights(self.tied)

    @property
    def policy(self) -> Weights:
        return tiny_model.weights(self.tied, "policy", self.drift)

    @property
    def ref(self) -> Weights:
        return tiny_model.weights(self.tied, "reference", REFERENCE_DISTANCE)


@lru_cache(maxsize=16)
def _leaves(models: Models) -> Weights:
    return {name: x.clone().requires_grad_() for name, x in models.policy.items()}


@lru_cache(maxsize=256)
def _scored_row(models: Models, temperature: float, prompt: Ids, response: Ids) -> Tensors:
    """Variants and shrunk cases share most of their rows. The trained fields keep their graph."""
    given = torch.tensor(prompt), torch.tensor(response), temperature
    with torch.enable_grad():
        row = dict(zip(TRAINED, tiny_model.predictions(_leaves(models), *given), strict=True))
    row["old_logp"], _, row["values"] = tiny_model.predictions(models.old, *given)
    row["ref_logp"] = tiny_model.predictions(models.ref, *given)[0]
    # An inference engine's log-probs: near the trainer's, but not equal.
    row["rollout_logp"] = (row["old_logp"] + 0.3 * (5 * row["old_logp"]).sin()).clamp(max=0)
    return row


def tokens_of(padded: Tensor) -> list[Tensor]:
    return [row[row != NO_TOKEN] for row in padded]


class Scored:
    """One batch of rollouts, with each sequence sent alone through the model."""

    def __init__(self, tensors: Tensors, temperature: float) -> None:
        self.tensors = tensors
        self.models = Models(bool(tensors["tied"]), round(float(tensors["drift"]), 6))
        self.prompts, self.responses = tokens_of(tensors["prompt"]), tokens_of(tensors["response"])
        self._rows = [
            _scored_row(self.models, temperature, tuple(prompt.tolist()), tuple(response.tolist()))
            for prompt, response in zip(self.prompts, self.responses, strict=True)
        ]

    @cached_property
    def present(self) -> Tensor:
        """The slots that hold a token, valid or not."""
        return self.tensors["response"] != NO_TOKEN

    def padded(self, rows: list[Tensor]) -> Tensor:
        flat = torch.cat(rows).detach().double()
        return flat.new_zeros(self.present.shape).masked_scatter(self.present, flat)

    @cached_property
    def fields(self) -> Tensors:
        """The case's own, and those that follow from them."""
        found = {name: self.padded([row[name] for row in self._rows]) for name in self._rows[0]}
        mask, rewards = self.tensors["mask"], self.tensors["rewards"].double()
        is_last = mask & (mask.cumsum(1) == mask.sum(1, keepdim=True))
        found["token_rewards"] = rewards[:, None] * is_last
        found["truncated"] = torch.tensor([int(each[-1]) != EOS for each in self.responses])
        return self.tensors | found

    def pulled_back(self, on_tokens: Mapping[str, Tensor]) -> Weights:
        """The gradient on the parameters, from that on the trained fields."""
        outputs, outer = [], []
        for name, gradient in on_tokens.items():
            for row, own in zip(self._rows, gradient, strict=True):
                if own.any():
                    outputs.append(row[name])
                    outer.append(own[: len(row[name])])
        leaves = _leaves(self.models)
        if not outputs:
            return {name: torch.zeros_like(leaf) for name, leaf in leaves.items()}
        found = torch.autograd.grad(
            outputs, [*leaves.values()], outer, retain_graph=True, materialize_grads=True
        )
        return dict(zip(leaves, found, strict=True))
