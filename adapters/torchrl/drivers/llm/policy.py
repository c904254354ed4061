"""How GRPOLoss and its subclasses are called."""

from typing import Any

import torch
from tensordict import TensorDict, lazy_stack
from torchrl.modules.llm import LLMWrapperBase
from torchrl.objectives.llm import GRPOLoss, grpo

from rlparity.api import Outputs, Settings
from rlparity.families import Batch


class GivenPolicy(torch.nn.Module):
    """Stands in for the model and its distribution: the log-probs are given."""

    in_keys = out_keys = ()

    def __init__(self, batch: Batch) -> None:
        super().__init__()
        self.batch, self.mask = batch, batch.mask

    def get_dist(self, data: Any, **_: Any) -> "GivenPolicy":
        return self

    def log_prob(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.batch.logp

    def entropy(self) -> torch.Tensor:
        # Like LLMMaskedCategorical's, it is a constant at masked positions.
        return self.batch.entropy.masked_fill(~self.mask, 1.0)


def grpo_loss(batch: Batch, settings: Settings, loss: Any = GRPOLoss) -> Outputs:
    data = {
        ("tokens", "full"): batch.mask.long(),
        ("log_probs", "full"): batch.old_logp,
        ("next", "ref_log_probs", "full"): batch.ref_logp,
        "advantage": batch.advantages.unsqueeze(-1),
    }
    module = loss(GivenPolicy(batch), **settings)
    outputs = module(TensorDict(data, batch_size=[len(batch.mask)])).to_dict()
    return {name: value.squeeze(-1) for name, value in outputs.items() if value is not None}


def objective(loss: str, batch: Batch, settings: Settings) -> Outputs:
    outputs = grpo_loss(batch, settings, getattr(grpo, loss))
    return {"loss_objective": outputs["loss_objective"]}


def objective_with_two_clips(loss: str, batch: Batch, settings: Settings) -> Outputs:
    settings = dict(settings)
    settings["clip_epsilon"] = (settings.pop("eps_low"), settings.pop("eps_high"))
    return objective(loss, batch, settings)


class GivenLogits(LLMWrapperBase):
    """A wrapper whose model has already run. Its masks and distributions are torchrl's own."""

    in_keys = out_keys = ()
    generate = False

    def __init__(self, pad_output: bool) -> None:
        torch.nn.Module.__init__(self)
        self.pad_output = pad_output

    def forward(self, data: Any, **_: Any) -> Any:
        return data


def conversation(batch: Batch, strategy: str) -> Any:
    """One attended prompt token, then the batch. Only the strategy's own mask is `batch.mask`."""

    def after_prompt(x: torch.Tensor, fill: Any) -> torch.Tensor:
        return torch.cat([torch.full_like(x[:, :1], fill), x], dim=1)

    counted = after_prompt(batch.mask, False)
    attended = {
        "sft": after_prompt(batch.mask, True),
        "rlhf": torch.ones_like(counted),
        "generic": counted,
    }[strategy]
    data = {
        "logits": after_prompt(batch.logits, 0.0),
        ("tokens", "full"): after_prompt(batch.token_ids, 0),
        ("tokens", "prompt"): torch.zeros_like(batch.token_ids[:, :1]),
        ("masks", "all_attention_mask"): attended,
        ("masks", "all_assistant_mask"): counted if strategy == "rlhf" else ~counted,
        ("log_probs", "full"): after_prompt(batch.old_logp, -1.0),
        "advantage": after_prompt(batch.advantages, 1.0).unsqueeze(-1),
    }
    return TensorDict(data, batch_size=[len(counted)])


def padded_objective(batch: Batch, settings: Settings) -> Outputs:
    data = conversation(batch, settings["masking_strategy"])
    outputs = GRPOLoss(GivenLogits(pad_output=True), **settings)(data)
    return {"loss_objective": outputs.loss_objective.squeeze(-1)}


def unpadded_objective(token_advantages: bool, batch: Batch, settings: Settings) -> Outputs:
    """A lazy stack of rows that each end at their last valid token, as collectors store them."""
    data, rows = conversation(batch, settings["masking_strategy"]), []
    for row, mask in zip(data.unbind(0), batch.mask, strict=True):
        end = int(mask.nonzero().max()) + 2 if mask.any() else 1
        fields = {key: tensor[:end] for key, tensor in row.items(True, True)}
        if not token_advantages:
            fields["advantage"] = fields["advantage"][-1:]
        rows.append(TensorDict(fields))
    outputs = GRPOLoss(GivenLogits(pad_output=False), **settings)(lazy_stack(rows))
    return {"loss_objective": outputs.loss_objective.squeeze(-1)}
