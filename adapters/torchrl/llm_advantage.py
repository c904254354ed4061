"""MCAdvantage, fed one finished trajectory at a time as a replay buffer feeds it."""

from collections import Counter
from typing import Any

import torch
from tensordict import TensorDict, lazy_stack
from torchrl.objectives.llm import MCAdvantage

from rlparity.adapters.torchrl.llm_options import options_of, trying
from rlparity.api import Claim, Domain, Outputs, Release, Settings, Target
from rlparity.families import GROUPS, Batch
from rlparity.references import GRPOAdvantage, Reference
from rlparity.references.advantages.multi_turn import TrajectoryAdvantage
from rlparity.references.core.reference import from_code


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
    advantages = rewards.new_full((mask.numel(),), torch.nan)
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


NORMALISED = GRPOAdvantage(std="sample", eps=from_code(1e-6), eps_on="std_floor")
BASIS = "the docstring of MCAdvantage: (R − mean) / std; taken from its code: the std's floor"
STAND_IN = "the replay buffer: each finished trajectory is passed to `inv`"


def single_turn_target(release: Release) -> Target:
    return Target(
        run=single_turn,
        claims={"advantage": Claim(NORMALISED, BASIS)},
        options=options_of(MCAdvantage.__init__, trajectory_return=trying("sum")),
        family=GROUPS,
        domain=Domain(padding="none", min_group=2, max_rows=12, max_width=1),
        description="MCAdvantage on trajectories of one step",
        location=MCAdvantage,
        stand_ins=[STAND_IN],
        covers=["MCAdvantage"],
        topic="GRPO advantage",
    )


def multi_turn_target(release: Release) -> Target:
    def claim(settings: Settings) -> Reference:
        return TrajectoryAdvantage(inner=NORMALISED, row_return=settings.get("trajectory_return"))

    returns = trying("sum", "max", "mean", invalid=("unknown",))
    return Target(
        run=multi_turn,
        claims={"advantage": Claim(claim, BASIS)},
        options=options_of(MCAdvantage.__init__, trajectory_return=returns),
        family=GROUPS,
        domain=Domain(empty_rows=False, min_group=2, max_rows=5, max_width=3),
        exempt={"ties": "equal rewards are tried on trajectories of one step"},
        description="MCAdvantage on trajectories of several steps, each with a reward",
        location=MCAdvantage,
        stand_ins=[STAND_IN],
        covers=["MCAdvantage"],
    )
