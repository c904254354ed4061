"""Advantages from rewards that are shaped by length or cost: one a row."""

from torch import Tensor

from rlparity.references.core.groups import Groups
from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Expected, Tokens


class ShapedAdvantage(Reference):
    """A shaped reward minus its group's mean. Subclasses give `shaped`."""

    family = "groups"
    independent = False

    def shaped(self, tokens: Tokens, groups: Groups) -> Tensor:
        raise NotImplementedError

    def __call__(self, tokens: Tokens) -> Expected:
        groups = Groups(tokens.group)
        shaped = self.shaped(tokens, groups)
        value = groups.centred(shaped)
        return Expected(value, 2 * groups.max(tokens.rewards.abs().maximum(shaped.abs())), "row")


class LengthRescaledAdvantage(ShapedAdvantage):
    """r / (1 + α · length / the group's mean length), minus the group's mean of that"""

    alpha: float

    def shaped(self, tokens: Tokens, groups: Groups) -> Tensor:
        relative = tokens.lengths * groups.size / groups.sum(tokens.lengths)
        return tokens.rewards / (1 + self.alpha * relative)


class LengthPenalisedAdvantage(ShapedAdvantage):
    """r − coefficient · mean reward · length / max_length, minus the group's mean of that"""

    coefficient: float
    max_length: int
    times_reward: bool = False
    """The penalty is multiplied by the row's own reward."""

    def shaped(self, tokens: Tokens, groups: Groups) -> Tensor:
        rewards = tokens.rewards
        pass_rate = groups.sum(rewards) / groups.size
        penalty = self.coefficient * pass_rate * tokens.lengths / self.max_length
        return rewards - (penalty * rewards if self.times_reward else penalty)


class CostPenalisedAdvantage(ShapedAdvantage):
    """r − mean reward · Σ weight · cost / the group's largest, minus the group's mean of that"""

    output_weight: float
    input_weight: float
    turns_weight: float

    def shaped(self, tokens: Tokens, groups: Groups) -> Tensor:
        def share(cost: Tensor) -> Tensor:
            return cost.double() / groups.max(cost).clamp(min=1)

        cost = (
            self.output_weight * share(tokens.lengths)
            + self.input_weight * share(tokens.input_tokens)
            + self.turns_weight * share(tokens.turns)
        )
        return tokens.rewards - cost * groups.sum(tokens.rewards) / groups.size
