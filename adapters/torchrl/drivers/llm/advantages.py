"""MCAdvantage, fed one finished trajectory at a time as a replay buffer feeds it."""

from collections import Counter
from typing import Any

import torch
from tensordict import TensorDict, lazy_stack
from torchrl.objectives.llm import MCAdvantage

from rlparity.api import Outputs, Settings
from rlparity.families import Batch


def trajectory(prompt: int, rewards: torch.Tensor, slots: list[int]) -> Any:
    steps = [
        {
            "query": str(prompt),
            "slot": slot,
            ("next", "reward"): rewards.flatten()[slot].reshape(1, 1),
            ("next", "done"): torch.tensor([slot == slots[-1]]),
        }
        for slot in slots
    ]
    return lazy_stack([TensorDict(step) for step in steps])


def step_advantages(
    rewards: torch.Tensor, mask: torch.Tensor, groups: list[int], settings: Settings
) -> torch.Tensor:
    """Each row is a trajectory, and each of its valid slots a step."""
    sizes = Counter(groups)
    transforms = {size: MCAdvantage(grpo_size=size, **settings) for size in set(sizes.values())}
    slots = torch.arange(mask.numel()).view_as(mask)
    advantages = rewards.new_zeros(mask.numel()).masked_fill(mask.flatten(), torch.nan)
    for row, group in enumerate(groups):
        steps = trajectory(group, rewards, slots[row, mask[row]].tolist())
        written = transforms[sizes[group]].inv(steps)
        for step in () if written is None else written.unbind(0):
            advantages[step["slot"]] = step["advantage"].reshape(())
    return advantages.view_as(mask)


def single_turn(batch: Batch, settings: Settings) -> Outputs:
    rewards = batch.rewards[:, None]
    mask = torch.ones_like(rewards, dtype=torch.bool)
    return {"advantage": step_advantages(rewards, mask, batch.group.tolist(), settings)[:, 0]}


def multi_turn(batch: Batch, settings: Settings) -> Outputs:
    groups = batch.group.tolist()
    return {"advantage": step_advantages(batch.token_rewards, batch.mask, groups, settings)}
