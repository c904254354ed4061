"""What a world model is trained to predict: its latent state, observations, rewards and ends."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import softplus

from rlparity.references.control.distributional import on_support
from rlparity.references.control.networks import Distance, Gaussian, distance
from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens

DREAMER, DREAMER_V3 = "Dreamer, arXiv 1912.01603", "DreamerV3, arXiv 2301.04104"
LARGEST_SYMLOG = 20.0


def symlog(x: Tensor) -> Tensor:
    sign = torch.where(x < 0, -1.0, 1.0)  # Not `sign`, whose 0 would take the slope at 0 away.
    return sign * (sign * x).log1p()


def error_of(
    tokens: Tokens, got: Tensor, wanted: Tensor, kind: Distance, in_symlog: bool
) -> Tensor:
    return distance(tokens, symlog(got) - symlog(wanted) if in_symlog else got - wanted, kind)


def two_hot_loss(logits: Tensor, target: Tensor) -> Tensor:
    """The cross-entropy on bins that are evenly spaced in symlog."""
    even = torch.linspace(-LARGEST_SYMLOG, LARGEST_SYMLOG, logits.shape[-1], dtype=torch.float64)
    bins = even.sign() * even.abs().expm1()
    return -(on_support(target, bins) * logits.log_softmax(-1)).sum(-1)


class GaussianLatentKL(TokenLoss):
    """max(free, KL(posterior ‖ prior))"""

    paper = DREAMER

    free: float
    floors: Literal["coordinate", "step", "batch"] = "step"
    """What is held above `free`: a step's KL, the batch's mean, or each term of a step's."""
    coordinates: Literal["mean", "sum"] = "sum"

    def terms(self, tokens: Tokens) -> Tensor:
        posterior, prior = (
            Gaussian(x[:, 0, :, None], 0.5 + x[:, 1, :, None].sigmoid())
            for x in (tokens.posterior, tokens.prior)
        )
        kl = posterior.kl_to(prior)
        kl = tokens.clip(kl, self.free, None) if self.floors == "coordinate" else kl
        kl = kl.mean(1) if self.coordinates == "mean" else kl.sum(1)
        kl = kl.mean().expand_as(kl) if self.floors == "batch" else kl
        return kl if self.floors == "coordinate" else tokens.clip(kl, self.free, None)


class CategoricalLatentKL(TokenLoss):
    """max(free, KL(posterior ‖ prior)), with the gradient of one side stopped"""

    paper = DREAMER_V3

    trains: Literal["prior", "posterior"]
    free: float
    uniform_share: float = 0.0
    floors: Literal["step", "variable"] = "step"
    """Whether the sum over a step's variables is held above `free`, or each before their mean."""

    def terms(self, tokens: Tokens) -> Tensor:
        def probabilities(name: str) -> Tensor:
            logits = getattr(tokens, name)
            logits = logits if name == self.trains else tokens.stop_gradient(logits)
            uniform = self.uniform_share / logits.shape[-1]
            mixed: Tensor = (1 - self.uniform_share) * logits.softmax(-1) + uniform
            return mixed

        posterior, prior = probabilities("posterior"), probabilities("prior")
        kl = (posterior * (posterior / prior).log()).sum(-1)
        if self.floors == "step":
            return tokens.clip(kl.sum(1), self.free, None)
        return tokens.clip(kl, self.free, None).mean(1)


class Reconstruction(TokenLoss):
    """distance(decoded − observed), over the coordinates of an observation"""

    paper = DREAMER

    distance: Distance = "l2"
    in_symlog: bool = False
    coordinates: Literal["mean", "sum"] = "sum"

    def terms(self, tokens: Tokens) -> Tensor:
        decoded, observed = tokens.decoded.T, tokens.observation.T
        each = error_of(tokens, decoded, observed, self.distance, self.in_symlog)
        return each.mean(0) if self.coordinates == "mean" else each.sum(0)


class RewardRegression(TokenLoss):
    """distance(predicted − r)"""

    paper = DREAMER

    distance: Distance = "l2"
    in_symlog: bool = False

    def terms(self, tokens: Tokens) -> Tensor:
        predicted = tokens.predicted_reward
        return error_of(tokens, predicted, tokens.reward, self.distance, self.in_symlog)


class TwoHotReward(TokenLoss):
    """−twohot(r) · log softmax(logits)"""

    paper = DREAMER_V3

    bins: int

    def terms(self, tokens: Tokens) -> Tensor:
        return two_hot_loss(tokens.reward_logits[:, : self.bins], tokens.reward)


class Continuation(TokenLoss):
    """The cross-entropy of a logit, against `scale` unless the episode is terminated"""

    paper = DREAMER_V3

    scale: float = 1.0

    def terms(self, tokens: Tokens) -> Tensor:
        logit = tokens.continue_logit
        return softplus(logit) - self.scale * logit * ~tokens.terminated
