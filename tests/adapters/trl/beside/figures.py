"""Rows of 3 tokens and 1, at ratio 1, with advantages 1 and 2: whole, and a row at a time."""

import json
from types import SimpleNamespace

import torch

from rlparity.adapters.trl.drivers.dpo_trainer import dpo_step
from rlparity.adapters.trl.drivers.grpo_trainer import optimiser_step, scored_advantages


def rows(*picked):
    fields = {
        "mask": torch.tensor([[True, True, True], [True, False, False]]),
        "logp": torch.full((2, 3), -1.0),
        "old_logp": torch.full((2, 3), -1.0),
        "ref_logp": torch.tensor([[-2.0] * 3, [-1.0] * 3]),
        "advantages": torch.tensor([[1.0] * 3, [2.0] * 3]),
        "rewards": torch.tensor([1.0, 0.0]),
        "group": torch.tensor([0, 0]),
    }
    return SimpleNamespace(**{name: field[list(picked)] for name, field in fields.items()})


figures, how = {}, {"fixed": {}, "returns": 3}
for name in ("grpo", "bnpo", "dapo", "dr_grpo"):
    settings = {"loss_type": name, "max_completion_length": 10}
    figures[name] = [
        optimiser_step([step], settings, algorithm="GRPO", **how)["loss"].item()
        for step in ([rows(0, 1)], [rows(0), rows(1)])
    ]
for name in ("GRPO", "RLOO"):
    figures[name] = scored_advantages(rows(0, 1), {}, algorithm=name, **how)["advantages"].tolist()
try:
    dpo_step([[rows(0, 1)]], {"loss_type": ["exo_pair"]}, fixed={}, fused=True)
except ValueError as error:
    figures["refused"] = str(error)
figures["DPO"] = dpo_step([[rows(0, 1), rows(1, 0)]], {}, fixed={}, fused=True)["loss"].item()
print(json.dumps(figures))
