"""Faults that were each seen in one framework, as variants of the formulas that they break.

A variant's docstring is its diagnosis.
"""

import math
from functools import cache
from typing import cast

from torch import Tensor

from rlparity.causes.formula import Convention
from rlparity.model.findings import StoredCause
from rlparity.model.witness import Setting
from rlparity.references import DPO, SAPO, Expected, Reference, Tokens
from rlparity.references.advantages.group_relative import GPGAdvantage, RankPenalised
from rlparity.references.control.discrete import DQN
from rlparity.references.control.networks import gaussian
from rlparity.references.control.off_policy import BellmanError
from rlparity.references.control.on_policy import KLPenalty, PolicyGradient, kl_from_old_policy
from rlparity.references.control.value_targets import VTrace
from rlparity.references.core.conventions import parts, same_path, with_part
from rlparity.references.core.groups import Groups
from rlparity.references.corrections.rejection import RatioRejection
from rlparity.references.policy.cispo import TOPR
from rlparity.references.policy.ppo import SPPO


class PooledMargins(DPO):
    """Adds up the margins of all pairs before the sigmoid, so that they count as one pair."""

    def __call__(self, tokens: Tokens) -> Expected:
        fields = {"logp": tokens.logp, "ref_logp": tokens.ref_logp}
        return super().__call__(Tokens(fields, tokens.row % 2, 2))


class DetachedGate(SAPO):
    """Multiplies A · logp by the detached gate f(r),
    so the gradient has f(r) for r · f′(r) and does not fade as the ratio grows."""

    def terms(self, tokens: Tokens) -> Tensor:
        return super().terms(tokens).detach() * tokens.logp


class TaperByToken(TOPR):
    """Tapers each token by its own ratio, not by the sequence's."""

    def log_ratio(self, tokens: Tokens) -> Tensor:
        return tokens.logp - tokens.old_logp


class ZeroOutsideClip(SPPO):
    """Gives a clipped token the value 0, not the clip's; the gradient agrees."""

    def terms(self, tokens: Tokens) -> Tensor:
        log_ratio, bound = tokens.logp - tokens.old_logp, math.log1p(self.epsilon)
        outside = tokens.exceeds(log_ratio, bound) | tokens.exceeds(-log_ratio, bound)
        return -tokens.advantages * log_ratio * ~outside


class PenaltyOnlyInStatistics(RankPenalised):
    """Takes the mean and std of the penalised rewards, but standardises the unpenalised ones."""

    def __call__(self, tokens: Tokens) -> Expected:
        result, penalised = super().__call__(tokens), self.penalised(tokens)
        std = Groups(tokens.group).std(penalised, "sample")
        restored = (tokens.rewards - penalised) / (std + self.eps)
        return Expected(result.value + restored, result.scale * (1 + restored.abs()), "row")


class CountsNonzeroRewards(GPGAdvantage):
    """Rescales by the rows whose reward is not 0, not by the rows whose group gives a gradient."""

    def gives_gradient(self, tokens: Tokens, centred: Tensor) -> Tensor:
        return tokens.rewards != 0


class BoundsOnInverse(RatioRejection):
    """Applies the bounds to 1/ρ, not to ρ."""

    def log_ratio(self, tokens: Tokens) -> Tensor:
        return -super().log_ratio(tokens)


class BetaAdaptedEarly(KLPenalty):
    """Changes β before the backward pass,
    so the gradient has the next step's β and the value has this one's."""

    def terms(self, tokens: Tokens) -> Tensor:
        kl, change = kl_from_old_policy(tokens), self.schedule(tokens).value - self.schedule.beta
        return super().terms(tokens) + change * (kl - kl.detach())


def _at_the_mode(tokens: Tokens) -> Tokens:
    return tokens.having(action=gaussian(tokens.actor, tokens.observation).loc)


class TraceAtTheMode(VTrace):
    """Scores the policy's likeliest action, not the recorded one."""

    def __call__(self, tokens: Tokens) -> Expected:
        return super().__call__(_at_the_mode(tokens))


class GradientAtTheMode(PolicyGradient):
    """Scores the policy's likeliest action, not the recorded one."""

    def terms(self, tokens: Tokens) -> Tensor:
        return super().terms(_at_the_mode(tokens))


class NoFutureAfterTruncation(BellmanError):
    """Gives a truncated episode no future, as if it had terminated."""

    def terms(self, tokens: Tokens) -> Tensor:
        return super().terms(tokens.having(terminated=tokens.terminated | tokens.truncated))


class OnlineBootstrap(DQN):
    """Bootstraps from the online network, not from the target one."""

    def next_value(self, tokens: Tokens) -> Tensor:
        return super().next_value(tokens.having(target_action_q=tokens.action_q))


STORED_AS: dict[type[Reference], tuple[str, Setting]] = {
    PooledMargins: ("margin", "summed_over_all_pairs"),
    DetachedGate: ("gate", "detached_weight_on_logp"),
    TaperByToken: ("ratio_of", "token"),
    ZeroOutsideClip: ("outside_range", "zero"),
    PenaltyOnlyInStatistics: ("penalty_reaches", "only_mean_and_std"),
    CountsNonzeroRewards: ("counts", "rows_with_nonzero_reward"),
    BoundsOnInverse: ("bounds_on", "inverse_ratio"),
    BetaAdaptedEarly: ("gradient_uses", "adapted_beta"),
    TraceAtTheMode: ("action", "mode"),
    GradientAtTheMode: ("action", "mode"),
    NoFutureAfterTruncation: ("no_future_after", "done"),
    OnlineBootstrap: ("target_network", False),
}
"""Acceptances and results name each variant as a `Convention` with this field and value."""


class Particular(Convention):
    """The variant that the path and value name. On any other formula they name a real field."""

    def reference(self, reference: Reference) -> Reference:
        variants = particular_causes(reference)
        path = same_path(self.path, [each.path for each in variants if each.value == self.value])
        if path is None:
            return super().reference(reference)
        variant = variants[Particular(path, self.value)]
        prefix = path.removesuffix(STORED_AS[variant][0])
        part = dict(parts(reference))[prefix]
        mixed = _mixed(cast(type, variant), cast(type, type(part)))
        return with_part(reference, prefix, mixed(**vars(part)))

    def sentence(self, claimed: Reference | None) -> str:
        variant = particular_causes(claimed).get(self) if claimed else None
        return " ".join(str(variant.__doc__).split()) if variant else super().sentence(claimed)

    def stored(self) -> StoredCause:
        return Convention(self.path, self.value).stored()


def particular_causes(reference: Reference) -> dict[Particular, type[Reference]]:
    return {
        Particular(prefix + name, value): variant
        for prefix, part in parts(reference)
        for variant, (name, value) in STORED_AS.items()
        if isinstance(part, variant.__bases__) and not isinstance(part, variant)
    }


@cache
def _mixed(variant: type, kind: type) -> type[Reference]:
    """The variant of a subclass of the formula, such as one algorithm's Bellman error."""
    return type(kind.__name__, (variant, kind), {})
