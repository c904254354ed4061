"""One training step, as one rank is given it."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from rlparity.families import lora
from rlparity.families.scoring import Models, Role, parameters
from rlparity.references.core.tiny_model import EOS, PAD, Weights, predictions
from rlparity.steps import pretrained

Kept = TypeVar("Kept")
MOST_KEPT = 12
_KEPT: dict[Hashable, Any] = {}


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """One unpadded sample. Tensors are 1-D, and all but the prompt run along the response."""

    prompt: Tensor
    response: Tensor
    mask: Tensor
    old_logp: Tensor
    ref_logp: Tensor
    rollout_logp: Tensor
    advantages: Tensor
    reward: float
    group: int
    truncated: bool
    """The response does not end with the eos id."""


@dataclass(frozen=True, kw_only=True)
class Job:
    rollouts: list[Rollout]
    """Of the whole step, in every rank."""
    shares: list[list[int]]
    """Each rank's rows, for a trainer that does not deal them out itself."""
    micro_batch: int
    """Rows. For the step in one piece, as many as the largest share has."""
    models: Models
    fused_norm: bool = False
    """The rank hands on the model's last hidden states as a fused kernel would."""
    rank: int = 0
    pad_id: int = PAD
    eos_id: int = EOS

    @property
    def ranks(self) -> int:
        return len(self.shares)

    @property
    def tied(self) -> bool:
        return self.models.tied

    @property
    def second_update(self) -> bool:
        """Whether the policy has moved since it generated the rollouts."""
        return self.models.drift != 0

    @property
    def model_folder(self) -> Path:
        """A `transformers` checkpoint of the causal model, with the old weights."""
        return pretrained.model_folder(self.tied)

    @property
    def tokenizer_folder(self) -> Path:
        """Its words are "<pad>", "<eos>", and "t2" to "t31"."""
        return pretrained.tokenizer_folder()

    def weights(self, role: Role) -> Weights:
        """In float32. With `score.weight`, a critic's head, and without a head that is tied."""
        return {name: x.float() for name, x in parameters(self.models, role).items()}

    def logits(self, role: Role, ids: Tensor) -> Tensor:
        """Of each token but the first, for a stand-in of a server that scores sequences."""
        return predictions(getattr(self.models, role), ids[:1], ids[1:], 1.0)["logits"].float()

    def load(self, model: torch.nn.Module, role: Role) -> None:
        """Overwrites a model's parameters, whole or sharded by FSDP2, and drops their gradients.

        Loading "policy" stands in for the updates since generation. A critic's bias becomes 0.
        """
        weights = self.weights(role)
        for name, parameter in model.named_parameters():
            source = weights.get(plain_name(name), torch.zeros(parameter.shape))
            if hasattr(parameter, "placements"):
                from torch.distributed.tensor import distribute_tensor

                source = distribute_tensor(source, parameter.device_mesh, parameter.placements)  # type: ignore[attr-defined]
            with torch.no_grad():
                parameter.copy_(source)
            parameter.grad = None

    def keep(self, key: Hashable, build: Callable[[], Kept]) -> Kept:
        """What an earlier step of this rank built under that key, unless one has raised since."""
        _KEPT[key] = _KEPT.pop(key) if key in _KEPT else build()
        if len(_KEPT) > MOST_KEPT:
            del _KEPT[next(iter(_KEPT))]
        found: Kept = _KEPT[key]
        return found


def forget_kept() -> None:
    _KEPT.clear()


@cache
def plain_name(name: str) -> str:
    """A parameter's name without what wrappers add to it. An unknown one stays as it is."""
    plain = ".".join(part for part in name.split(".") if not part.startswith("_"))
    return next((k for k in lora.PARAMETERS if f".{plain}".endswith(f".{k}")), name)


def gradients_of(named: Iterable[tuple[str, Tensor]]) -> Weights:
    """Whole copies of the gradients of named parameters. Under FSDP2 every rank must call it."""
    found = {plain_name(name): p.grad for name, p in named if p.grad is not None}
    return {
        name: (g.full_tensor() if hasattr(g, "full_tensor") else g).detach().clone()
        for name, g in found.items()
    }
