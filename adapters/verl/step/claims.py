"""What a step should make, put together from the claims of the function targets."""

from collections.abc import Callable
from functools import partial

from rlparity.adapters.declaring import formula_of, sum_of
from rlparity.adapters.verl.claims import correction, terms
from rlparity.adapters.verl.claims.advantages import ADVANTAGES
from rlparity.adapters.verl.claims.aggregation import aggregated
from rlparity.adapters.verl.claims.policy import POLICY_LOSSES, reference_of
from rlparity.adapters.verl.step.teacher import LOSS
from rlparity.api import Release, Settings
from rlparity.references import Reference, Scaled, TokenLoss
from rlparity.references.advantages.reward_shaping import OfShapedRewards
from rlparity.references.core.combinators import AgainstRollout, AsAReward, Reweighted
from rlparity.references.core.tiny_model import VOCABULARY
from rlparity.references.supervised.distillation import TruncatedKL

NEED_THE_LOGITS = ("optimal_token_baseline", "tir_optimal_token_baseline")
TOP_K = "forward_kl_topk"


def loss(release: Release, settings: Settings) -> Reference | None:
    parts = [_policy_loss(release, settings)]
    if settings["use_kl_loss"]:
        parts.append(formula_of(terms.kl_claim(release), settings))
    if settings["entropy_coeff"]:
        parts.append(terms.entropy_bonus(release, settings))
    return sum_of(parts)


def distilled(release: Release, settings: Settings) -> Reference | None:
    if settings["temperature"] != 1:
        return None  # It tempers the student alone.
    own = {k.removeprefix(f"{LOSS}."): x for k, x in settings.items() if k.startswith(LOSS)}
    gap: TokenLoss
    if own["loss_mode"] == TOP_K:
        limits = {"least_logp": own["log_prob_min_clamp"], "cap": own["loss_max_clamp"]}
        gap = TruncatedKL(top=min(own["topk"], VOCABULARY), **limits, aggregation="token_mean")
    else:
        gap = terms.capped_estimate(own["loss_mode"], own["loss_max_clamp"])
    if own["use_policy_gradient"]:
        as_a_reward = partial(_rewarded_by, gap)
        clips = {**settings, **own, "clip_ratio_c": 3.0}
        taught = reference_of(release, POLICY_LOSSES["vanilla"], clips, as_a_reward)
    else:
        taught = aggregated(release, settings, gap)
    if not (taught and own["use_task_rewards"]):
        return taught
    return sum_of(
        [loss(release, settings), Scaled(inner=taught, factor=own["distillation_loss_coef"])]
    )


def _rewarded_by(gap: TokenLoss, policy: TokenLoss) -> Reference:
    return AsAReward(policy=policy, cost=gap)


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
