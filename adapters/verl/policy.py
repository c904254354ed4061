"""Targets for the registered policy losses."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rlparity.adapters.verl import engine, functions, shipped
from rlparity.adapters.verl.aggregation import aggregated, modes
from rlparity.adapters.verl.policy_claims import POLICY_LOSSES, UNKNOWN, PolicyLoss
from rlparity.api import Claim, Domain, Release, Settings, Target, Twin
from rlparity.references import KL, Reference, Scaled, TokenLoss

TOPICS: dict[str, Any] = {"vanilla": "PPO", "gspo": "GSPO", "cispo": "CISPO"}
# kl_cov logs the absolute log-ratio under the same name.
LOG_PPO_KL = (
    "vanilla",
    "gspo",
    "cispo",
    "sapo",
    "geo_mean",
    "dro",
    "dppo_tv",
    "dppo_kl",
    "clip_cov",
)
RANDOM = {"clip_cov": {"order": "it drops tokens at random, so the order of rows decides which"}}


def function_of(name: str) -> object:
    from verl.trainer.ppo import core_algos

    return core_algos.POLICY_LOSS_REGISTRY.get(name) or core_algos.compute_policy_loss


def through_engine(run_step: Callable[..., Any]) -> dict[str, Any]:
    return {"run_step": run_step, "ranks": True, "reach": "caller", "stand_ins": engine.STAND_INS}


def _driver(release: Release, name: str) -> dict[str, Any]:
    in_engine = engine.seeded_policy_loss if name in RANDOM else engine.policy_loss
    untyped = partial(functions.untyped_policy_loss, name)
    eras: dict[tuple[int, ...], dict[str, Any]] = {
        (0, 5): {"run": functions.unregistered_vanilla_loss if name == "vanilla" else untyped},
        (0, 6): {"run": partial(functions.policy_loss, name)},
        (0, 7): through_engine(partial(in_engine, name)),
    }
    return shipped.for_release(release, eras)


def _follows_mode(release: Release, loss: PolicyLoss) -> bool:
    return loss.follows_mode_from is not None and release.at_least(*loss.follows_mode_from)


def reference_of(
    release: Release,
    loss: PolicyLoss,
    settings: Settings,
    wrap: Callable[[TokenLoss], Reference] = lambda loss: loss,
) -> Reference | None:
    if loss.formula is None:
        return None
    if _follows_mode(release, loss):
        return aggregated(release, settings, loss.formula(settings), wrap)
    return wrap(loss.formula(settings))


def _twins(release: Release, name: str) -> list[Twin]:
    if name != "gspo":
        return []
    follows = _follows_mode(release, POLICY_LOSSES[name])
    fixed = {} if follows else {"loss_agg_mode": "seq-mean-token-mean"}
    era = shipped.for_release(release, {(0, 6): functions, (0, 7): engine})
    return [Twin("vanilla, on policy", partial(era.vanilla_loss, fixed), on_policy=True)]


def _metrics(release: Release, name: str) -> dict[str, Claim]:
    if name not in LOG_PPO_KL or not release.at_least(0, 7):
        return {}
    drift = Scaled(
        inner=KL(estimator="k1", against="old_logp", aggregation="token_mean"), factor=-1.0
    )
    return {"actor/ppo_kl": Claim(drift, basis="its name: k1 of KL(old ‖ new)", metric=True)}


def policy_target(release: Release, name: str) -> Target:
    loss = POLICY_LOSSES.get(name, UNKNOWN)
    defaults = shipped.actor() | dict(loss.required)
    claim = Claim(
        partial(reference_of, release, loss) if loss.formula else None,
        basis=loss.basis,
        paper=loss.paper,
        convention=loss.convention,
    )
    return Target(
        **_driver(release, name),
        claims={"loss": claim, **_metrics(release, name)},
        options=shipped.options(defaults, {**modes(release, defaults), **loss.varied}),
        domain=Domain(row_advantages=loss.row_advantages),
        twins=_twins(release, name),
        exempt=RANDOM.get(name, {}),
        description=loss.description,
        location=function_of(name),
        covers=[f"policy/{name}"],
        topic=TOPICS.get(name),
    )
