"""How SFTLoss, DistillationLoss and RewardModelLoss are called."""

from typing import Any

import torch
from tensordict import TensorDict, lazy_stack
from torchrl.objectives import llm

from rlparity.api import Outputs, Settings
from rlparity.families import Batch


class GivenLogProbs(torch.nn.Module):
    """Stands in for the model: the log-probs are given."""

    tokenizer = "not used: the masks are given"

    def __init__(self, logp: torch.Tensor) -> None:
        super().__init__()
        self.logp = logp

    def forward(self, data: Any) -> Any:
        return data.set(("log_probs", "full"), self.logp)


def present(outputs: Any) -> Outputs:
    return {name: value for name, value in outputs.to_dict().items() if value is not None}


def sft_loss(loss_function: str, batch: Batch, settings: Settings) -> Outputs:
    data = {
        ("history", "full"): batch.mask.long(),
        ("masks", "all_assistant_mask"): batch.mask,
        ("masks", "all_attention_mask"): torch.ones_like(batch.mask),
        # As RetrieveLogProb(assistant_only=True) writes them.
        ("next", "ref_log_probs", "full"): batch.ref_logp.masked_fill(~batch.mask, 0.0),
    }
    module = llm.SFTLoss(GivenLogProbs(batch.logp), loss_function=loss_function, **settings)
    rows = TensorDict(data, batch_size=[len(batch.mask)]).unbind(0)
    return present(module(lazy_stack(rows)))


def distillation_loss(batch: Batch, settings: Settings) -> Outputs:
    masks = {"all_attention_mask": batch.mask}
    if settings["assistant_only"]:
        masks = {
            "all_attention_mask": torch.ones_like(batch.mask),
            "all_assistant_mask": batch.mask,
        }
    data = {
        ("history", "full"): batch.mask.long(),
        ("next", "teacher_log_probs", "full"): batch.ref_logp,
        "masks": masks,
    }
    module = llm.DistillationLoss(GivenLogProbs(batch.logp), **settings)
    return present(module(TensorDict(data, batch_size=[len(batch.mask)])))


def reward_model_loss(batch: Batch, settings: Settings) -> Outputs:
    data = {("chosen", "score"): batch.scores[0::2], ("rejected", "score"): batch.scores[1::2]}
    module = llm.RewardModelLoss(**settings)
    outputs = present(module(TensorDict(data, batch_size=[len(batch.scores) // 2])))
    return {name: x.repeat_interleave(2) if x.ndim else x for name, x in outputs.items()}
