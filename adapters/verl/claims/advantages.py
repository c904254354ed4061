"""What each registered advantage estimator says that it computes."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from rlparity.adapters.declaring import of_advantages
from rlparity.api import Claim, Settings
from rlparity.references import (
    GAE,
    DiscountedReturn,
    GRPOAdvantage,
    Reference,
    RLOOAdvantage,
    Whitened,
)
from rlparity.references.advantages.baselines import (
    OPOAdvantage,
    OptimalTokenBaseline,
    ReMaxAdvantage,
)
from rlparity.references.advantages.group_relative import (
    DecoupledAdvantage,
    GPGAdvantage,
    PassAtKAdvantage,
)
from rlparity.references.core.reference import from_code

EPS = from_code(1e-6)
Claims = dict[str, Claim]


def _keeping_lone_rewards(
    formula: Callable[[Any, Settings], Reference], basis: str, also_taken: str = ""
) -> Claims:
    """No paper defines a group of one; utils/groupwise.py states what verl gives it."""
    return of_advantages(
        partial(formula, from_code("reward")),
        basis=f"{basis}; taken from its code: what a group of one gets{also_taken}",
        paper=partial(formula, "zero"),
        convention="A group of one keeps its reward, as if its mean were 0 and its std 1.",
    )


def _std(settings: Settings) -> dict[str, Any]:
    return {"std": "sample" if settings["norm_adv_by_std_in_grpo"] else None, "eps": EPS}


def _whitened(inner: Reference) -> Whitened:
    return Whitened(inner=inner, eps=from_code(1e-8))


def _gae(settings: Settings, **conventions: Any) -> GAE:
    return GAE(gamma=settings["gamma"], lam=settings["lam"], **conventions)


def _gdpo(singleton: Any, settings: Settings) -> Whitened:
    first, second = json.loads(settings["gdpo_reward_weights"] or "[1.0, 1.0]")
    each = GRPOAdvantage(std="sample", eps=EPS, singleton=singleton)
    return _whitened(DecoupledAdvantage(each=each, first_weight=first, second_weight=second))


GRPO = _keeping_lone_rewards(
    lambda singleton, s: GRPOAdvantage(**_std(s), singleton=singleton),
    "its docstring, on norm_adv_by_std_in_grpo",
    ", and eps",
)
RLOO = _keeping_lone_rewards(
    lambda singleton, _: RLOOAdvantage(singleton=singleton), "its docstring names arXiv 2402.14740"
)
TOKEN_BASELINE = of_advantages(OptimalTokenBaseline(eps=1e-8), basis="docs/algo/otb.md")
ADVANTAGES = {
    "gae": {
        "advantages": Claim(
            lambda s: _whitened(_gae(s)),
            basis="its docstring names arXiv 1506.02438 and TRL's PPO, which whitens; "
            "taken from its code: the whitening's eps",
            paper=_gae,
            convention="The advantages are whitened over the batch's valid tokens.",
        ),
        "returns": Claim(partial(_gae, gives="returns"), basis="its docstring"),
    },
    "grpo": GRPO,
    "grpo_vectorized": GRPO,
    "grpo_passk": of_advantages(
        lambda s: PassAtKAdvantage(**_std(s)),
        basis="its docstring names arXiv 2503.19595; taken from its code: eps",
    ),
    "gdpo": _keeping_lone_rewards(_gdpo, "its docstring gives the three steps", ", and eps"),
    "rloo": RLOO,
    "rloo_vectorized": RLOO,
    "opo": _keeping_lone_rewards(
        lambda singleton, _: OPOAdvantage(singleton=singleton), "docs/algo/opo.md"
    ),
    "gpg": _keeping_lone_rewards(
        lambda singleton, _: GPGAdvantage(singleton=singleton),
        "docs/algo/gpg.md names arXiv 2504.02546",
    ),
    "remax": of_advantages(ReMaxAdvantage(), basis="its docstring names arXiv 2310.10505"),
    "reinforce_plus_plus": {
        "advantages": Claim(
            lambda s: _whitened(DiscountedReturn(gamma=s["gamma"])),
            basis="its docstring names arXiv 2501.03262; taken from its code: the whitening's eps",
        ),
        "returns": Claim(lambda s: DiscountedReturn(gamma=s["gamma"]), basis="its docstring"),
    },
    "reinforce_plus_plus_baseline": _keeping_lone_rewards(
        lambda singleton, _: _whitened(GRPOAdvantage(std=None, singleton=singleton)),
        "its docstring names arXiv 2501.03262",
        ", and the whitening's eps",
    ),
    "optimal_token_baseline": TOKEN_BASELINE,
    "tir_optimal_token_baseline": TOKEN_BASELINE,
}
