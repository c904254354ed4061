"""Prints the default loss on one token."""

from types import SimpleNamespace

import torch

from rlparity.adapters.prime_rl.targets.losses import built_in_target, config_for

target = built_in_target("default", config_for("default"))
batch = SimpleNamespace(
    logp=torch.tensor([[0.3]]).log(),
    old_logp=torch.tensor([[0.6]]).log(),
    advantages=torch.ones(1, 1),
    mask=torch.tensor([[True]]),
)
print(target.run_step([[batch]], {})["loss"].item())
