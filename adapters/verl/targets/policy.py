"""Targets for the registered policy losses."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rlparity.adapters.declaring import apart_from
from rlparity.adapters.verl.claims import policy as claims
from rlparity.adapters.verl.claims.aggregation import modes
from rlparity.adapters.verl.drivers import functions, losses, shipped
from rlparity.api import Claim, Domain, Release, Target, Twin

TOPICS: dict[str, Any] = {"vanilla": "PPO", "gspo": "GSPO", "cispo": "CISPO"}
RANDOM = {"clip_cov": {"order": "it drops tokens at random, so the order of rows decides which"}}


def function_of(name: str) -> object:
    from verl.trainer.ppo import core_algos

    return core_algos.POLICY_LOSS_REGISTRY.get(name) or core_algos.compute_policy_loss


def through(workers: Any, run_step: Callable[..., Any]) -> dict[str, Any]:
    return {"run_step": run_step, "ranks": True, "reach": "caller", "stand_ins": workers.STAND_INS}


def through_default(
    release: Release, run_step: Callable[..., Any], critic: bool = False
) -> dict[str, Any]:
    """`run_step` takes the caller first."""
    workers = losses.workers_of(release)
    caller = workers.update_critic if critic else workers.update_actor
    return through(workers, partial(run_step, caller))


def _driver(release: Release, name: str) -> dict[str, Any]:
    in_caller = losses.seeded_policy_loss if name in RANDOM else losses.policy_loss
    untyped = partial(functions.untyped_policy_loss, name)
    eras: dict[tuple[int, ...], dict[str, Any]] = {
        (0, 5): {"run": functions.unregistered_vanilla_loss if name == "vanilla" else untyped},
        (0, 6): {"run": partial(functions.policy_loss, name)},
        (0, 7): through_default(release, partial(in_caller, name)),
    }
    return release.pick(eras)


def _twins(release: Release, name: str) -> list[Twin]:
    if name != "gspo":
        return []
    follows = claims.follows_mode(release, claims.POLICY_LOSSES[name])
    fixed = {} if follows else {"loss_agg_mode": "seq-mean-token-mean"}
    in_caller = partial(losses.vanilla_loss, losses.workers_of(release).update_actor)
    vanilla = in_caller if release.at_least(0, 7) else functions.vanilla_loss
    return [Twin("vanilla, on policy", partial(vanilla, fixed), on_policy=True)]


def policy_target(release: Release, name: str) -> Target:
    loss = claims.POLICY_LOSSES.get(name, claims.UNKNOWN)
    defaults = shipped.actor() | dict(loss.required)
    claim = Claim(
        partial(claims.reference_of, release, loss) if loss.formula else None,
        loss.basis,
        paper=loss.paper,
        convention=loss.convention,
    )
    return Target(
        **_driver(release, name),
        claims={"loss": claim, **claims.logged_claims(release, name)},
        options=shipped.options(defaults, {**modes(release, defaults), **loss.varied}),
        domain=Domain(row_advantages=loss.row_advantages),
        twins=_twins(release, name),
        exempt=RANDOM.get(name, {}),
        description=loss.description,
        location=function_of(name),
        requires=apart_from(shipped.actor(), {"loss_mode": name, **loss.required}),
        covers=[f"policy/{name}"],
        topic=TOPICS.get(name),
    )
