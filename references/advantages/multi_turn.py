"""Advantages of runs with several steps.

Where a row is one step, `run` tells a group's runs apart, and `turn` orders the steps of a run.
"""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from rlparity.references.advantages.group_relative import GRPOAdvantage
from rlparity.references.core.groups import Groups, outcomes
from rlparity.references.core.reference import Expression, Reference
from rlparity.references.core.tokens import Expected, Tokens


def joint(first: Tensor, second: Tensor) -> Tensor:
    """One label for each distinct pair of labels."""
    labels: Tensor = torch.stack([first, second], 1).unique(dim=0, return_inverse=True)[1]
    return labels


def among_runs(advantage: Reference, tokens: Tokens, scores: Tensor) -> Expected:
    """For each step, its run's advantage, from the score at the last step of every run."""
    runs, turn = Groups(joint(tokens.group, tokens.run)), tokens.turn.double()
    last = (turn == runs.max(turn)).nonzero()[:, 0]
    last = last[runs.index[last].argsort()]
    result = advantage(outcomes(scores[last], tokens.group[last]))
    return Expected(result.value[runs.index], result.scale[runs.index], "row")


class StepWiseAdvantage(Reference):
    """The advantage of a run's last reward among its group's runs, given to each of its steps"""

    family = "groups"

    inner: Reference
    per_step: bool = False
    """Divided by the run's number of steps."""

    def __call__(self, tokens: Tokens) -> Expected:
        result = among_runs(self.inner, tokens, tokens.rewards)
        steps = Groups(joint(tokens.group, tokens.run)).size
        return replace(result, value=result.value / steps) if self.per_step else result


class GiGPO(Reference):
    """A(the run's total reward | group) + ω · A(the discounted return | steps in the same state)"""

    paper = "arXiv 2505.10978"
    family = "groups"

    inner: Reference
    omega: float
    gamma: float
    states_within: Literal["group", "batch"] = "group"

    def __call__(self, tokens: Tokens) -> Expected:
        run, rewards = joint(tokens.group, tokens.run), tokens.rewards
        ahead = (run == run[:, None]) & (tokens.turn >= tokens.turn[:, None])
        steps_left = ahead.sum(1).double()
        distance = (steps_left[:, None] - steps_left).clamp(min=0)
        returns = (ahead * self.gamma**distance) @ rewards
        state = joint(tokens.group, tokens.state) if self.states_within == "group" else tokens.state
        step = self.inner(outcomes(returns, state))
        step = replace(step, value=step.value * (Groups(state).size > 1))
        return among_runs(self.inner, tokens, Groups(run).sum(rewards)) + step * self.omega


class TrajectoryAdvantage(Expression):
    """The group advantage of each row's return; with none, of each step among the group's"""

    paper = "arXiv 2402.03300, outcome and process supervision"
    family = "groups"

    inner: GRPOAdvantage
    row_return: Literal["sum", "max", "mean"] | None

    def returns(self, tokens: Tokens) -> Tensor:
        steps, how = tokens.token_rewards, "amax" if self.row_return == "max" else self.row_return
        zeros = steps.new_zeros(tokens.rows)
        return zeros.scatter_reduce(0, tokens.row, steps, str(how), include_self=False)

    def formula(self, tokens: Tokens) -> Expected:
        row = tokens.row
        if self.row_return is None:
            steps = outcomes(tokens.token_rewards, tokens.group[row])
            return replace(self.inner(steps), per="token")
        rows = self.inner(outcomes(self.returns(tokens), tokens.group))
        return Expected(rows.value[row], rows.scale[row], "token")

    def allow_for_rounding(self, tokens: Tokens, result: Expected) -> Expected:
        if self.row_return is None:
            return result
        # Steps that cancel leave a return whose rounding error is relative to their own size.
        cancelled = tokens.token_rewards.abs().max() / self.returns(tokens).abs().max()
        return replace(result, scale=result.scale * cancelled.nan_to_num(1.0, 1.0).clamp(min=1))
