"""Critics that give a distribution of returns: probabilities on a support, or quantiles."""

import torch
from torch import Tensor

from rlparity.references.control.networks import distance, gaussian, linear
from rlparity.references.control.off_policy import alpha, sampled_action
from rlparity.references.control.value_targets import discount
from rlparity.references.core.reference import TokenLoss
from rlparity.references.core.tokens import Tokens


def on_support(x: Tensor, support: Tensor) -> Tensor:
    """Each number shared between its two neighbours in the support, so that their mean is it."""
    x, gaps = x.clamp(support[0], support[-1])[..., None], support.diff()
    passed = ((x - support[:-1]) / gaps).clamp(0, 1)
    return -passed.diff(prepend=torch.ones_like(x), append=torch.zeros_like(x))


class CategoricalDQN(TokenLoss):
    """−Σ m · log p(s, a), with m the delayed p(s′, a*) moved to r + γz and back onto the support"""

    paper = "C51, arXiv 1707.06887; a* from the online network, arXiv 1710.02298"

    gamma: float
    bound: float
    """The support is evenly spaced from −bound to bound."""
    atoms: int
    multi_step: bool = False

    def log_probs(self, weight: Tensor, observation: Tensor) -> Tensor:
        """Tokens × actions × atoms."""
        logits = torch.unflatten(linear(weight, observation), -1, (self.atoms, -1))
        return logits.mT.log_softmax(-1)

    def terms(self, tokens: Tokens) -> Tensor:
        support = torch.linspace(-self.bound, self.bound, self.atoms, dtype=torch.float64)
        each, later = torch.arange(len(tokens.row)), tokens.next_observation
        means, actions = (self.log_probs(tokens.atom_q, later).exp() @ support).topk(2)
        tokens.kink(means[:, 0] - means[:, 1], 0.0, jumps=True)
        future = self.log_probs(tokens.target_atom_q, later)[each, actions[:, 0]].exp()
        gamma = discount(tokens, self.gamma, self.multi_step) * (~tokens.terminated).double()
        moved = on_support(tokens.reward[:, None] + gamma[:, None] * support, support)
        target = tokens.stop_gradient((future[..., None] * moved).sum(1))
        taken = self.log_probs(tokens.atom_q, tokens.observation)[each, tokens.choice]
        return -(target * taken).sum(-1)


class TruncatedQuantiles(TokenLoss):
    """Σᵢ mean |τ − 1[y < zᵢ]| · Huber(y − zᵢ), with y from the lowest of all delayed quantiles"""

    paper = "TQC, arXiv 2005.04269"

    gamma: float
    dropped: int
    """For each critic."""
    multi_step: bool = False

    def errors(self, tokens: Tokens) -> Tensor:
        """Critics × their quantiles × targets × tokens."""
        action, logp = gaussian(tokens.actor, tokens.next_observation).sample(tokens.next_noise)
        delayed = linear(tokens.target_quantile_q, tokens.next_observation, action)
        critics, _, count = delayed.shape
        kept = delayed.mT.flatten(0, 1).sort(0).values[: critics * (count - self.dropped)]
        future = tokens.stop_gradient(kept - alpha(tokens) * logp) * ~tokens.terminated
        targets = tokens.reward + discount(tokens, self.gamma, self.multi_step) * future
        return targets - linear(tokens.quantile_q, tokens.observation, tokens.action).mT[:, :, None]

    def terms(self, tokens: Tokens) -> Tensor:
        errors = self.errors(tokens)
        count = errors.shape[1]
        levels = (torch.arange(count, dtype=torch.float64)[:, None, None] + 0.5) / count
        weights = torch.where(errors < 0, 1 - levels, levels)
        return (weights * distance(tokens, errors, "smooth_l1")).mean((1, 2)).sum(0)


class QuantileActor(TokenLoss):
    """α·log π(ã | s) − the mean of all quantiles of all critics at (s, ã); it trains π alone"""

    paper = "TQC, arXiv 2005.04269"

    def terms(self, tokens: Tokens) -> Tensor:
        action, logp = sampled_action(tokens)
        quantiles = linear(tokens.stop_gradient(tokens.quantile_q), tokens.observation, action)
        return alpha(tokens) * logp - quantiles.mean((0, 2))
