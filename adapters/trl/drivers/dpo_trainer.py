"""Driving DPOTrainer."""

import contextlib
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.nn.functional import pad

from rlparity.adapters.trl.drivers.trainers import fresh_trainer, logged_by
from rlparity.api import Outputs, Settings, Step

SORTS = "it compares the sorted rewards of each micro-batch, by design"


def chosen_first(rows: torch.Tensor) -> torch.Tensor:
    return torch.cat([rows[0::2], rows[1::2]])


class GivenLogProbs(torch.nn.Module):
    """Stands in for a model. As TRL's fused head does, it gives 0 where no label is scored."""

    def __init__(self, logp: torch.Tensor, mask: torch.Tensor) -> None:
        super().__init__()
        self.logp, self.mask = logp, mask

    def forward(self, **_: Any) -> Any:
        # Made here, so that the trainer's no_grad acts on them as on a model's.
        logp = chosen_first(self.logp.masked_fill(~self.mask, 0))
        unused = torch.zeros_like(logp)
        return SimpleNamespace(
            log_probs=logp,
            logits=pad(logp, (0, 1))[..., None],
            entropy=unused,
            mean_logits=unused,
            is_top1=unused.bool(),
        )


def logits_as_log_probs() -> Any:
    """Before its fused head, the trainer took log-probs from the logits with these functions."""
    return mock.patch.multiple(
        "trl.trainer.dpo_trainer",
        create=True,
        selective_log_softmax=lambda logits, *_, **__: logits[..., 0].clone(),
        selective_log_softmax_and_entropy=lambda logits, *_, **__: (logits[..., 0], logits[..., 0]),
    )


def dpo_step(step: Step, settings: Settings, *, fixed: Mapping[str, Any], fused: bool) -> Outputs:
    trainer = fresh_trainer("DPO", {**settings, **fixed}, reward_count=0)
    trainer.current_gradient_accumulation_steps = len(step[0])
    for batch in step[0]:
        completion = pad(chosen_first(batch.mask).long(), (1, 0))  # after a prompt of one token
        inputs = {
            "input_ids": torch.zeros_like(completion),
            "attention_mask": torch.ones_like(completion),
            "completion_mask": completion,
        }
        trainer.ref_model = GivenLogProbs(batch.ref_logp, batch.mask)
        with contextlib.nullcontext() if fused else logits_as_log_probs():
            trainer.training_step(GivenLogProbs(batch.logp, batch.mask), inputs, None)
    logged = logged_by(trainer)
    logged.pop("rewards/accuracies", None)  # On equal rewards, rounding decides it.
    return {"loss": sum(trainer.losses), **logged}
