"""What the docs and the papers of the trainers that fit a data set say that they compute."""

from rlparity import references as ref
from rlparity.adapters.declaring import plus
from rlparity.adapters.trl.claims import FORMULAS, weighted
from rlparity.adapters.trl.step.on_data import MARGINS
from rlparity.api import Settings
from rlparity.families.rollouts import LONGEST_PROMPT, MOST_TOKENS
from rlparity.references import Reference, TokenLoss, from_code
from rlparity.references.core.combinators import WithinLength
from rlparity.references.preference.reference_free import (
    AlphaPO,
    OddsRatio,
    SimPO,
    WithoutReference,
)
from rlparity.references.preference.reward_model import BradleyTerry, ByAMargin, UncentredScores
from rlparity.references.preference.unpaired import KTO
from rlparity.references.preference.variants import WPO, HingeDPO
from rlparity.references.supervised.cloning import (
    BehaviourCloning,
    ChosenLikelihood,
    WeightedCloning,
)
from rlparity.references.supervised.log_probs import CrossEntropy


def _truncated(loss: Reference | None, settings: Settings) -> Reference | None:
    limit = settings.get("max_length")
    is_cut = limit and limit < LONGEST_PROMPT + MOST_TOKENS  # No generated row is longer.
    return WithinLength(inner=loss, limit=int(limit or 0)) if loss and is_cut else loss


def sft(settings: Settings) -> Reference | None:
    return _truncated(_of_every_token(settings), settings)


def _of_every_token(settings: Settings) -> TokenLoss | None:
    if settings["loss_type"] == "dft":
        return WeightedCloning(weight="p", aggregation="token_mean")
    is_plain = settings["loss_type"] in (None, "nll", "chunked_nll")
    if is_plain and (smoothing := settings.get("label_smoothing_factor")):
        return CrossEntropy(smoothing=smoothing, aggregation="token_mean")
    return BehaviourCloning(aggregation="token_mean") if is_plain else None


def dpo(settings: Settings) -> Reference | None:
    terms = [_of_whole_pairs(name, settings) for name in settings["loss_type"].split()]
    is_alone = len(terms) == 1 and settings["loss_weights"] is None
    return _truncated(terms[0] if is_alone else weighted(terms, settings), settings)


def _of_whole_pairs(name: str, settings: Settings) -> Reference | None:
    """Only `sigmoid` has a reference with another divergence, or with a weight on the tail."""
    is_plain = settings["f_divergence_type"] == "reverse_kl" and settings["ld_alpha"] is None
    if settings.get("use_weighting"):
        return WPO(beta=settings["beta"]) if is_plain and name == "sigmoid" else None
    return (
        FORMULAS[name](settings) if name in FORMULAS and (is_plain or name == "sigmoid") else None
    )


def kto(settings: Settings) -> Reference | None:
    loss = KTO(
        beta=settings["beta"],
        good_weight=settings["desirable_weight"],
        bad_weight=settings["undesirable_weight"],
        centred=settings["loss_type"] == "kto",
    )
    return _truncated(loss, settings)


def reward(settings: Settings) -> Reference:
    ranking = ByAMargin() if settings[MARGINS] else BradleyTerry()
    return plus(ranking, settings["center_rewards_coefficient"], UncentredScores())


def cpo(settings: Settings) -> Reference | None:
    return _truncated(_cpo_of_whole_pairs(settings), settings)


def _cpo_of_whole_pairs(settings: Settings) -> Reference | None:
    beta, smoothing = settings["beta"], settings["label_smoothing"]
    gamma, name = settings["simpo_gamma"], settings["loss_type"]
    simple: Reference = SimPO(beta=beta, gamma=gamma, label_smoothing=smoothing)
    if alpha := settings.get("alpha"):
        simple = AlphaPO(beta=beta, gamma=gamma, label_smoothing=smoothing, alpha=alpha)
    if name == "alphapo":
        return simple
    if alpha and name != "simpo":  # The paper's rewards are of mean log-probs.
        return None
    preference = {
        "sigmoid": WithoutReference(inner=ref.DPO(beta=beta, label_smoothing=smoothing)),
        "hinge": WithoutReference(inner=HingeDPO(beta=beta)),
        "ipo": WithoutReference(inner=ref.IPO(beta=beta, over_tokens=from_code("mean"))),
        "simpo": simple,
    }.get(name)
    likelihood = ChosenLikelihood(aggregation=from_code("token_mean"))
    return preference and plus(preference, settings["cpo_alpha"], likelihood)


def orpo(settings: Settings) -> Reference | None:
    likelihood = ChosenLikelihood(aggregation=from_code("token_mean"))
    return _truncated(ref.Sum(first=OddsRatio(beta=settings["beta"]), second=likelihood), settings)
