"""What the value estimators should equal."""

from collections.abc import Callable

from rlparity.adapters.torchrl.claims.control import discounting
from rlparity.api import Settings
from rlparity.references import Reference, Whitened, from_code
from rlparity.references.control.value_targets import (
    AfterAnAutoReset,
    EpisodicGAE,
    Gives,
    LambdaReturn,
    OnStandardisedRewards,
    VTrace,
)

Estimate = Callable[[Gives, Settings], Reference]


def gae_formula(gives: Gives, settings: Settings) -> Reference:
    plain: Reference = EpisodicGAE(**discounting(settings), lam=settings["lmbda"], gives=gives)
    if settings.get("auto_reset_env"):
        plain = AfterAnAutoReset(inner=plain)
    if gives == "advantages" and settings.get("average_gae"):
        return Whitened(inner=plain, eps=from_code(1e-4**2), eps_on="variance_floor")
    return plain


def lambda_return(lam: float | None, gives: Gives, settings: Settings) -> Reference:
    plain = LambdaReturn(**discounting(settings), lam=settings.get("lmbda", lam), gives=gives)
    if settings.get("average_rewards"):
        floor = from_code(1e-4 if lam is None else 1e-5)
        return OnStandardisedRewards(inner=plain, std_floor=floor)
    return plain


def vtrace_formula(gives: Gives, settings: Settings) -> Reference:
    caps = {"rho_cap": settings["rho_thresh"], "c_cap": settings["c_thresh"]}
    plain = VTrace(**discounting(settings), gives=gives, **caps)
    if gives == "advantages" and settings["average_adv"]:
        return Whitened(inner=plain, eps=from_code(1e-5**2), eps_on="variance_floor")
    return plain
