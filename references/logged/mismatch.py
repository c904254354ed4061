"""How far the trainer's log-probs are from the rollout engine's: ρ = π_old / π_rollout."""

from typing import Literal

from torch import Tensor

from rlparity.references.core.reference import Expression, TokenLoss
from rlparity.references.core.tokens import Expected, Tokens, over_rows


class EngineGap(TokenLoss):
    """−log ρ, or ρ − log ρ − 1, or ρ² − 1"""

    estimator: Literal["k1", "k3", "chi2"]

    def terms(self, tokens: Tokens) -> Tensor:
        log_ratio = tokens.old_logp - tokens.rollout_logp
        if self.estimator == "k3":
            return log_ratio.expm1() - log_ratio
        return -log_ratio if self.estimator == "k1" else (2 * log_ratio).expm1()


class Perplexity(Expression):
    """The mean over rows of exp(−mean log p), or of its logarithm. An empty row's is 1."""

    of: Literal["old_logp", "rollout_logp", "their ratio"]
    log: bool = False

    def formula(self, tokens: Tokens) -> Expected:
        is_a_ratio = self.of == "their ratio"
        logp = tokens.old_logp - tokens.rollout_logp if is_a_ratio else getattr(tokens, self.of)
        weights = tokens.weights("per_row_mean")
        by_row = -tokens.sum_by_row(weights * logp)
        return over_rows(by_row if self.log else by_row.exp(), weights, "mean")
