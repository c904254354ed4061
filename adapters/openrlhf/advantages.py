"""Advantage estimators, through the experience maker."""

from collections.abc import Callable
from functools import partial

from rlparity.adapters.openrlhf import drivers
from rlparity.adapters.openrlhf.flags import Flags
from rlparity.adapters.openrlhf.loading import PLACEHOLDERS, load
from rlparity.adapters.openrlhf.policy import bounds
from rlparity.api import Claim, Domain, Settings, Target
from rlparity.families import GROUPS, Field
from rlparity.references import (
    GAE,
    DiscountedReturn,
    GRPOAdvantage,
    Reference,
    RLOOAdvantage,
    Whitened,
)
from rlparity.references.advantages.baselines import BatchCentredReward
from rlparity.references.advantages.kl_in_reward import RewardAtLastToken
from rlparity.references.core.combinators import Clipped
from rlparity.references.core.reference import from_code

GAMMA, LAMBDA = "algo.advantage.gamma", "algo.advantage.lambd"
NO_STD, KL_COEF, CLIP = "algo.advantage.no_std_norm", "algo.kl.init_coef", "reward.clip_range"
BASIS = "the README's table of algorithms"
WHITENED = f"{BASIS}; taken from its code: the whitening's variance and its floor"

KL = Field("kl", lambda draw: draw.normal(*draw.slots))
BASELINES: dict[str, Reference] = {
    "rloo": RLOOAdvantage(),
    "group_norm": GRPOAdvantage(std="sample", eps=from_code(1e-9)),
    "dr_grpo": GRPOAdvantage(std=None),
    "reinforce_baseline": GRPOAdvantage(std=None),
    "flash_reinforce": BatchCentredReward(),
}
NO_GROUPS = "its baseline is not the group's"


def _whitened(inner: Reference, settings: Settings) -> Reference:
    std = None if settings[NO_STD] else "population"
    return Whitened(inner=inner, std=std, eps=from_code(1e-8), eps_on="variance_floor")  # type: ignore[arg-type]


def _from_baseline(estimator: str, clipped: bool, settings: Settings) -> Reference:
    advantage = BASELINES[estimator]
    if clipped:
        low, high = map(from_code, bounds(settings[CLIP]))
        advantage = Clipped(inner=advantage, low=low, high=high)
    return _whitened(advantage, settings) if NO_STD in settings else advantage


def _along_row(inner: Reference, settings: Settings) -> Reference:
    clip = bounds(settings[CLIP])[1]
    return RewardAtLastToken(inner=inner, kl_coef=settings[KL_COEF], reward_clip=clip)


def _gae(settings: Settings) -> Reference:
    return _whitened(
        _along_row(GAE(gamma=settings[GAMMA], lam=settings[LAMBDA]), settings), settings
    )


def _gae_returns(settings: Settings) -> Reference:
    return _along_row(GAE(gamma=settings[GAMMA], lam=settings[LAMBDA], gives="returns"), settings)


def _reinforce(settings: Settings) -> Reference:
    return _whitened(_along_row(DiscountedReturn(gamma=settings[GAMMA]), settings), settings)


ALONG_ROWS: dict[str, dict[str, Callable[[Settings], Reference]]] = {
    "gae": {"advantages": _gae, "returns": _gae_returns},
    "reinforce": {"advantages": _reinforce},
}


def estimator(name: str, flags: Flags) -> Target:
    """An estimator that this adapter does not know gets the laws, on groups."""
    options, claims = flags.option(CLIP), {"advantages": Claim()}
    grouped = name not in (*ALONG_ROWS, "flash_reinforce")
    if name in ALONG_ROWS:
        claims = {
            output: Claim(formula, WHITENED if output == "advantages" else BASIS)
            for output, formula in ALONG_ROWS[name].items()
        }
        options |= flags.option(GAMMA, [0.9], invalid=[1.5]) | flags.option(KL_COEF, [0.0, 0.5])
    elif name in BASELINES:
        claims["advantages"] = Claim(
            partial(_from_baseline, name, True),
            f"{BASIS}; taken from its code: where the clip applies, and any eps",
            paper=partial(_from_baseline, name, False),
            convention="reward.clip_range bounds the reward after its baseline is subtracted.",
        )
    if name == "gae":
        options |= flags.option(LAMBDA, [0.95, 0.0], invalid=[1.5])
    if name in (*ALONG_ROWS, "reinforce_baseline"):
        options |= flags.option(NO_STD, [True])
    maker = load("trainer.ppo_utils.experience_maker").RemoteExperienceMaker
    return Target(
        run=partial(drivers.advantages, estimator=name, grouped=grouped, flat=flags.flat),
        claims=claims,
        options=options,
        family=GROUPS.having(KL),
        domain=Domain(groups="equal" if grouped else "any", min_group=1 + grouped, max_width=300),
        exempt={} if grouped else {"ties": NO_GROUPS},
        description=f"The {name} estimator, from the rewards of responses",
        reach="caller",
        location=maker.get_advantages_and_returns
        if name == "gae"
        else maker.compute_advantages_and_returns,
        stand_ins=[PLACEHOLDERS, "the models' workers: values and each token's KL are given"],
        covers=[f"advantage.estimator={name}"],
        topic="GRPO advantage" if name == "group_norm" else None,
    )
