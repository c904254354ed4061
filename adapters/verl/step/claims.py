"""What a step should make, put together from the claims of the function targets."""

from collections.abc import Callable

from rlparity.adapters.declaring import formula_of, sum_of
from rlparity.adapters.verl.claims import correction, terms
from rlparity.adapters.verl.claims.advantages import ADVANTAGES
from rlparity.adapters.verl.claims.policy import POLICY_LOSSES, reference_of
from rlparity.api import Release, Settings
from rlparity.references import Reference, TokenLoss
from rlparity.references.advantages.reward_shaping import OfShapedRewards
from rlparity.references.core.combinators import AgainstRollout, Reweighted

NEED_THE_LOGITS = ("optimal_token_baseline", "tir_optimal_token_baseline")


def loss(release: Release, settings: Settings) -> Reference | None:
    parts = [_policy_loss(release, settings)]
    if settings["use_kl_loss"]:
        parts.append(formula_of(terms.kl_claim(release), settings))
    if settings["entropy_coeff"]:
        parts.append(terms.entropy_bonus(release, settings))
    return sum_of(parts)


def _policy_loss(release: Release, settings: Settings) -> Reference | None:
    if settings.get("rollout_rs"):
        return None  # It takes tokens out of the mask, and no function target claims the whole.
    if settings.get("bypass_mode"):
        if settings["loss_mode"] not in ("vanilla", *correction.BYPASS_LOSSES):
            return None  # Its docs give the mode a loss of its own, and say nothing of this pair.
        bypassing = correction.bypass_loss(release, settings)
        return bypassing and AgainstRollout(inner=bypassing)
    known = POLICY_LOSSES.get(settings["loss_mode"])
    if settings.get("rollout_is") and settings["loss_mode"] not in correction.REWEIGHTED:
        return None
    return reference_of(release, known, settings, _weighting(settings)) if known else None


def _weighting(settings: Settings) -> Callable[[TokenLoss], Reference]:
    if not settings.get("rollout_is"):
        return lambda loss: loss
    return lambda loss: Reweighted(loss=loss, weight=correction.importance_weights(settings))


def estimate(output: str, settings: Settings) -> Reference | None:
    name = settings["adv_estimator"]
    if name not in ADVANTAGES or name in NEED_THE_LOGITS or settings.get("rollout_rs"):
        return None
    found = formula_of(ADVANTAGES[name][output], {"gdpo_reward_weights": None, **settings})
    rewards = formula_of(terms.KL_IN_REWARD, settings)
    if found and rewards and settings["use_kl_in_reward"] and name != "gdpo":
        shaped = OfShapedRewards(inner=found, rewards=rewards)
        return AgainstRollout(inner=shaped) if settings.get("bypass_mode") else shaped
    return found
