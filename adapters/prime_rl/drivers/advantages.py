"""How advantages are computed: one driver for each form that the orchestrator has had."""

import asyncio
import importlib
from types import SimpleNamespace
from typing import Any

import torch

from rlparity.api import Outputs, Settings
from rlparity.families import Batch

MAX_SEQ_LEN = 64


def by_group(batch: Batch, rollouts: list[Any]) -> list[list[Any]]:
    groups: dict[int, list[Any]] = {}
    for group, rollout in zip(batch.group.tolist(), rollouts, strict=True):
        groups.setdefault(group, []).append(rollout)
    return list(groups.values())


def advantages_of(rollouts: list[Any]) -> Outputs:
    return {"advantages": torch.tensor([r.advantage for r in rollouts], dtype=torch.float64)}


def flat_lists(configs: str, config: str, batch: Batch, settings: Settings) -> Outputs:
    """To v0.5.0: one list of rewards, in groups of one size."""
    from prime_rl.orchestrator.advantage import compute_advantages

    advantages = compute_advantages(
        rewards=batch.rewards.tolist(),
        completion_lengths=batch.mask.sum(1).tolist(),
        samples_per_problem=batch.group.tolist().count(int(batch.group[0])),
        advantage_config=getattr(importlib.import_module(configs), config)(**settings),
    )
    return {"advantages": torch.tensor(advantages, dtype=torch.float64)}


def raw_rollouts(penalised: bool, batch: Batch, settings: Settings) -> Outputs:
    """v0.6.0: one group of raw rollouts at a time."""
    from prime_rl.configs.orchestrator import DefaultAdvantageConfig
    from prime_rl.orchestrator.advantage import assign_advantages, setup_advantage_fn

    config = DefaultAdvantageConfig(
        **({"length_penalty": dict(settings)} if penalised else settings)
    )
    rollouts = [
        SimpleNamespace(raw={"reward": r, "trajectory": [{"tokens": {"completion_ids": [0] * n}}]})
        for r, n in zip(batch.rewards.tolist(), batch.mask.sum(1).tolist(), strict=True)
    ]
    for group in by_group(batch, rollouts):
        assign_advantages(group, setup_advantage_fn(config, MAX_SEQ_LEN))
    return advantages_of(rollouts)


class Rollout(SimpleNamespace):
    """Stands in for a trace: its reward and counts are given, and it keeps its advantage."""

    def assign_advantages(self, advantage: float) -> None:
        self.advantage = advantage


def score(name: str, settings: Settings, groups: list[list[Rollout]]) -> None:
    """From v0.7.0: an algorithm scores one group at a time."""
    from prime_rl.configs.algorithm import AlgoConfig
    from prime_rl.orchestrator.algo import build_algorithm

    algorithm = build_algorithm(config_class(AlgoConfig, name)(**settings), policy_pool=None)

    async def score_all() -> None:
        for group in groups:
            await algorithm.score_group(group)

    asyncio.run(score_all())


def config_class(union: Any, name: str) -> Any:
    members = union.__origin__.__args__
    return next(each for each in members if each.model_fields["type"].default == name)


def rewards_alone(name: str, batch: Batch, settings: Settings) -> Outputs:
    rollouts = [Rollout(reward=reward) for reward in batch.rewards.tolist()]
    score(name, settings, by_group(batch, rollouts))
    return advantages_of(rollouts)


def with_costs(batch: Batch, settings: Settings) -> Outputs:
    fields = (batch.rewards, batch.mask.sum(1), batch.input_tokens, batch.turns)
    rollouts = [
        Rollout(reward=reward, num_output_tokens=out, num_total_tokens=read + out, num_turns=turns)
        for reward, out, read, turns in zip(*(field.tolist() for field in fields), strict=True)
    ]
    score("grpo", {"length_penalty": {"type": "linear", **settings}}, by_group(batch, rollouts))
    return advantages_of(rollouts)


def one_agent_a_group(batch: Batch, settings: Settings) -> Outputs:
    rollouts = [
        Rollout(reward=reward, agent=SimpleNamespace(name=str(group)))
        for reward, group in zip(batch.rewards.tolist(), batch.group.tolist(), strict=True)
    ]
    score("rae", settings, [rollouts])
    return advantages_of(rollouts)


def solvers_and_proposers(batch: Batch, settings: Settings) -> Outputs:
    """An even group is the solvers of one episode; an odd one is a role across episodes."""
    rows = enumerate(zip(batch.rewards.tolist(), batch.group.tolist(), strict=True))
    rollouts = [
        Rollout(
            reward=reward,
            agent=SimpleNamespace(name=f"role {group}" if group % 2 else "solver"),
            episode_id=str(row if group % 2 else group),
        )
        for row, (reward, group) in rows
    ]
    score("hierarchical_grpo", {"episode_agents": ["solver"], **settings}, [rollouts])
    return advantages_of(rollouts)
