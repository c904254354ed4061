"""Prints the KL penalty of the same tokens at two widths."""

import json
from types import SimpleNamespace

import torch

from rlparity.adapters.torchrl.drivers.llm.policy import grpo_loss


def kl(width):
    def padded(rows):
        return torch.nn.functional.pad(torch.tensor(rows), (0, width - 3))

    logp = padded([[-1, -2, -0.5], [-0.2, -1.5, -3]])
    batch = SimpleNamespace(
        logp=logp,
        old_logp=logp,
        ref_logp=padded([[-1.5, -1, -0.5], [-0.4, -1, -2]]),
        mask=padded([[False, True, True], [True, True, True]]),
        advantages=torch.ones(2, width),
        entropy=torch.ones(2, width),
    )
    return grpo_loss(batch, {"kl_to_ref_coeff": 1.0})["loss_kl_to_ref"].item()


print(json.dumps([kl(3), kl(7)]))
