"""A KL penalty corrected for samples of an older policy: r = exp(logp − old_logp)."""

from torch import Tensor

from rlparity.references.divergence import KL
from rlparity.references.policy import importance_ratio
from rlparity.references.tokens import Tokens


class ScoreFunctionKL(KL):
    """The estimator's value, with the gradient min(r, ratio_cap) · d · ∇logp of the true KL"""

    ratio_cap: float | None = None

    def terms(self, tokens: Tokens) -> Tensor:
        weight = tokens.clip(importance_ratio(tokens), None, self.ratio_cap)
        carrier = (weight * (tokens.logp - tokens.ref_logp)).detach() * tokens.logp
        return super().terms(tokens).detach() + (carrier - carrier.detach())
