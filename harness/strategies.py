"""Hypothesis strategies for batches, groups, rollouts and calls. They shrink to few, plain numbers.

Each draws a list of rows, and each row a list of tokens, so that either can be dropped whole.
"""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule
from torch import Tensor

from rlparity.families import Batch
from rlparity.references.core.tiny_model import EOS
from rlparity.steps.job import Rollout

__all__ = ["ConsecutiveCalls", "batches", "groups", "rollouts"]

Token = tuple[float, float, float, float, bool]
"""Its log-prob, its two log-ratios, its advantage, and whether it is a hole."""
REWARDS = st.one_of(st.sampled_from([0.0, 1.0]), st.floats(-10, 10, width=32))


def _numbers(largest: float) -> st.SearchStrategy[float]:
    return st.floats(-largest, largest, allow_subnormal=False)


def _tokens(
    longest: int, log_ratio: float, holes: bool, least: int
) -> st.SearchStrategy[list[Token]]:
    logp = st.floats(0, 20, allow_subnormal=False).map(lambda x: -x)
    is_a_hole = st.booleans() if holes else st.just(False)
    token = st.tuples(logp, _numbers(log_ratio), _numbers(log_ratio), _numbers(10), is_a_hole)
    return st.lists(token, min_size=least, max_size=longest)


def _fields(tokens: Sequence[Token], dtype: torch.dtype, needs_a_token: bool) -> dict[str, Tensor]:
    level, old, ref, advantages, holes = torch.tensor(tokens, dtype=dtype).view(-1, 5).T
    logp = level + torch.minimum(old, ref).clamp(max=0)  # So that no log-prob is above 0.
    mask = holes == 0
    mask[-1:] |= needs_a_token or bool(mask.any())  # A response does not end on tool output.
    fields = {"logp": logp, "old_logp": logp - old, "ref_logp": logp - ref}
    return fields | {"advantages": advantages, "mask": mask}


def _require(**least: tuple[int, int]) -> None:
    for name, (value, bound) in least.items():
        if value < bound:
            raise ValueError(f"{name} must be at least {bound}, not {value}")


def batches(
    *,
    max_rows: int = 8,
    max_width: int = 12,
    padding: Literal["right", "left"] = "right",
    holes: bool = True,
    empty_rows: bool = False,
    max_log_ratio: float = 3.0,
    dtype: torch.dtype = torch.float32,
) -> st.SearchStrategy[Batch]:
    """`mask`, `logp`, which requires grad, `old_logp`, `ref_logp` and `advantages`."""
    _require(max_rows=(max_rows, 1), max_width=(max_width, 1))
    if padding not in ("right", "left"):
        raise ValueError(f'padding must be "right" or "left", not {padding!r}')

    def padded(rows: list[list[Token]], filler: float) -> Batch:
        width = max(1, *map(len, rows))
        each = [_fields(row, dtype, not empty_rows) for row in rows]

        def filled(name: str, x: Tensor) -> Tensor:
            spare = x.new_full((width - len(x),), name != "mask" and filler)
            return torch.cat([x, spare] if padding == "right" else [spare, x])

        tensors = {name: torch.stack([filled(name, x[name]) for x in each]) for name in each[0]}
        tensors["logp"].requires_grad_()
        return Batch.of(tensors)

    row = _tokens(max_width, max_log_ratio, holes, int(not empty_rows))
    fillers = st.sampled_from([0.0, -1.0, -5.0])
    return st.builds(padded, st.lists(row, min_size=1, max_size=max_rows), fillers)


def groups(
    *,
    max_groups: int = 4,
    min_size: int = 2,
    max_size: int = 16,
    rewards: st.SearchStrategy[float] = REWARDS,
    dtype: torch.dtype = torch.float32,
) -> st.SearchStrategy[Batch]:
    """`rewards` and `group`, one a row, and a `mask` of one token. Some groups are tied."""
    _require(max_groups=(max_groups, 1), min_size=(min_size, 1), max_size=(max_size, min_size))
    mixed = st.lists(rewards, min_size=min_size, max_size=max_size)
    tied = st.builds(lambda x, size: [x] * size, rewards, st.integers(min_size, max_size))

    @st.composite
    def drawn(draw: st.DrawFn) -> Batch:
        members = draw(st.lists(mixed | tied, min_size=1, max_size=max_groups))
        rows = [(group, x) for group, own in enumerate(members) for x in own]
        group, values = zip(*draw(st.permutations(rows)), strict=True)
        tensors = {"group": torch.tensor(group), "rewards": torch.tensor(values, dtype=dtype)}
        return Batch.of(tensors | {"mask": torch.ones(len(rows), 1, dtype=torch.bool)})

    return drawn()


def rollouts(
    *, max_rollouts: int = 6, max_length: int = 12, vocabulary: int = 32, holes: bool = True
) -> st.SearchStrategy[list[Rollout]]:
    """As a training step gets them. Any id may occur, and the log-probs are no model's."""
    _require(max_rollouts=(max_rollouts, 1), max_length=(max_length, 1), vocabulary=(vocabulary, 2))
    ids = st.integers(0, vocabulary - 1)

    @st.composite
    def one(draw: st.DrawFn) -> Rollout:
        prompt = draw(st.lists(ids, min_size=1, max_size=max_length))
        tokens = draw(_tokens(max_length, 1.0, holes, 1))
        response, fields = [draw(ids) for _ in tokens], _fields(tokens, torch.float32, True)
        return Rollout(
            prompt=torch.tensor(prompt),
            response=torch.tensor(response),
            rollout_logp=fields.pop("logp"),
            reward=draw(REWARDS),
            group=draw(st.integers(0, 1)),
            truncated=response[-1] != EOS,
            **fields,
        )

    return st.lists(one(), min_size=1, max_size=max_rollouts)


class ConsecutiveCalls(RuleBasedStateMachine):
    """Stretches of training, for code with state. A subclass gives `call`, and asserts in it."""

    inputs: st.SearchStrategy[Any] = batches(max_rows=3, max_width=4)

    def call(self, batch: Any) -> None:
        raise NotImplementedError("a subclass of ConsecutiveCalls needs a method call(batch)")

    # State drifts only under many calls of one kind, which independent draws would never give.
    @rule(
        batch=st.runner().flatmap(lambda machine: machine.inputs),
        times=st.sampled_from([1, 2, 5, 20, 200]),
    )
    def stretch(self, batch: Any, times: int) -> None:
        for _ in range(times):
            self.call(batch)
