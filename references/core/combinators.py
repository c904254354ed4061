"""References made of other references."""

import math
from dataclasses import replace

from rlparity.references.core.reference import Reference, TokenLoss
from rlparity.references.core.tokens import Expected, Tokens


class Scaled(Reference):
    """factor · inner"""

    signed = ("factor",)

    inner: Reference
    factor: float

    def __call__(self, tokens: Tokens) -> Expected:
        return self.inner(tokens) * self.factor


class Sum(Reference):
    """first + second"""

    first: Reference
    second: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        return self.first(tokens) + self.second(tokens)


class Clipped(Reference):
    """clip(inner, low, high)"""

    signed = ("low", "high")

    inner: Reference
    low: float | None = None
    high: float | None = None

    def __call__(self, tokens: Tokens) -> Expected:
        inner = self.inner(tokens)
        if self.low is None and self.high is None:
            return inner
        return replace(inner, value=inner.value.clamp(self.low, self.high))


class Reweighted(Reference):
    """A token loss with each term multiplied by a weight that carries no gradient"""

    loss: TokenLoss
    weight: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        terms, weight = self.loss.terms(tokens), self.weight(tokens).value
        result = self.loss.aggregated(tokens, terms * weight)
        # The weight multiplies the rounding error of a term's slope too.
        return result.widened(spread=weight.detach().abs().nan_to_num(1.0, 1.0).clamp(min=1))


class AsAReward(Reference):
    """A policy loss whose advantages are minus the terms of `cost`, with no gradient"""

    policy: TokenLoss
    cost: TokenLoss

    def __call__(self, tokens: Tokens) -> Expected:
        return self.policy(tokens.having(advantages=-tokens.stop_gradient(self.cost.terms(tokens))))


class Prioritised(Reference):
    """The inner loss under prioritised replay: a mean is Σ wₜ · termₜ / Σ wₜ, a sum Σ wₜ · termₜ"""

    inner: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        return self.inner(tokens.weighted(tokens.priority))


class WithinLength(Reference):
    """The inner loss, on the tokens among the first `limit` of a prompt and its response"""

    inner: Reference
    limit: int

    def __call__(self, tokens: Tokens) -> Expected:
        before = (tokens.prompt >= 0).sum(1)[tokens.row] + tokens.position
        return self.inner(tokens.only(before < self.limit))


class AfterTheFirst(Reference):
    """The inner loss, without the first `count` tokens of each response"""

    inner: Reference
    count: int

    def __call__(self, tokens: Tokens) -> Expected:
        return self.inner(tokens.only(tokens.position >= self.count))


class BeforeTheLast(Reference):
    """The inner loss, without the last token of each response"""

    inner: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        return self.inner(tokens.only(~tokens.is_last))


class AgainstRollout(Reference):
    """The inner loss, with the rollout engine's log-probs as the old policy's"""

    inner: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        return self.inner(tokens.having(old_logp=tokens.rollout_logp))


class AtHalfTheProbability(Reference):
    """The inner loss, where every policy gives each token half of its probability in the batch"""

    inner: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        return self.inner(tokens.shifted(("logp", "old_logp", "ref_logp"), math.log(0.5)))


class WeightedComponent(Reference):
    """Σ wₜ · termₜ / the number of tokens with wₜ ≠ 0, with w the batch's field `weights`"""

    inner: TokenLoss
    weights: str

    def __call__(self, tokens: Tokens) -> Expected:
        weights = getattr(tokens, self.weights)
        members = max(int(weights.count_nonzero()), 1)
        terms = (weights * self.inner.terms(tokens)).masked_fill(weights == 0, 0.0)
        total = self.inner.allow_for_rounding(tokens, tokens.aggregate(terms, "token_sum"))
        return total * (1 / members)
