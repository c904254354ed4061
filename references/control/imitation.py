"""Losses that imitate recorded actions."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import softplus

from rlparity.references.control.networks import Distance, deterministic, distance, scalar
from rlparity.references.control.on_policy import log_prob
from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens


class ActionLikelihood(TokenLoss):
    """−log π(a | s) of the recorded action"""

    def terms(self, tokens: Tokens) -> Tensor:
        return -log_prob(tokens)


class ActionRegression(TokenLoss):
    """distance(μ(s) − a), over the coordinates of the recorded action"""

    paper = "Decision Transformer, arXiv 2106.01345"

    distance: Distance = "l2"
    coordinates: Literal["mean", "sum"] = "mean"

    def terms(self, tokens: Tokens) -> Tensor:
        error = deterministic(tokens.controller, tokens.observation) - tokens.action
        each = distance(tokens, error.T, self.distance)
        return each.mean(0) if self.coordinates == "mean" else each.sum(0)


class Discriminator(TokenLoss):
    """−log D(expert) − log(1 − D(policy)) + penalty · mean (‖∇D(x)‖ − 1)², x between the two"""

    paper = "GAIL, arXiv 1606.03476; gradient penalty, arXiv 1704.00028"

    penalty: float = 0.0
    mixes: Literal["steps", "coordinates"] = "steps"
    """What has a mixing weight of its own. Coordinate k has the step's to the power k."""

    def terms(self, tokens: Tokens) -> Tensor:
        expert = torch.cat([tokens.observation, tokens.action], -1)
        policy = torch.cat([tokens.policy_observation, tokens.policy_action], -1)
        weight = tokens.discriminator
        loss = softplus(-scalar(weight, expert)) + softplus(scalar(weight, policy))
        if not self.penalty:
            return loss
        count = 1 if self.mixes == "steps" else expert.shape[1]
        shares = tokens.mixture[:, None] ** torch.arange(1, count + 1)
        between = scalar(weight, expert.lerp(policy, shares)).sigmoid()
        slope: Tensor = between * (1 - between) * weight.norm()
        return loss + self.penalty * (slope - 1).square().mean()
