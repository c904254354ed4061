"""What each registered advantage estimator says that it computes."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from rlparity import references as ref
from rlparity.adapters.declaring import of_advantages
from rlparity.api import Claim, Settings
from rlparity.references import Reference, from_code
from rlparity.references.advantages import baselines, group_relative

EPS = from_code(1e-6)
Claims = dict[str, Claim]


def _keeping_lone_rewards(
    formula: Callable[[Any, Settings], Reference], basis: str, also_taken: str = ""
) -> Claims:
    """No paper defines a group of one; utils/groupwise.py states what verl gives it."""
    return of_advantages(
        partial(formula, from_code("reward")),
        f"{basis}; taken from its code: what a group of one gets{also_taken}",
        paper=partial(formula, "zero"),
        convention="A group of one keeps its reward, as if its mean were 0 and its std 1.",
    )


def _std(settings: Settings) -> dict[str, Any]:
    return {"std": "sample" if settings["norm_adv_by_std_in_grpo"] else None, "eps": EPS}


def _whitened(inner: Reference) -> ref.Whitened:
    return ref.Whitened(inner=inner, eps=from_code(1e-8))


def _gae(settings: Settings, **conventions: Any) -> ref.GAE:
    return ref.GAE(gamma=settings["gamma"], lam=settings["lam"], **conventions)


def _gdpo(singleton: Any, settings: Settings) -> ref.Whitened:
    first, second = json.loads(settings["gdpo_reward_weights"] or "[1.0, 1.0]")
    each = ref.GRPOAdvantage(std="sample", eps=EPS, singleton=singleton)
    return _whitened(
        group_relative.DecoupledAdvantage(each=each, first_weight=first, second_weight=second)
    )


GRPO = _keeping_lone_rewards(
    lambda singleton, s: ref.GRPOAdvantage(**_std(s), singleton=singleton),
    "its docstring, on norm_adv_by_std_in_grpo",
    ", and eps",
)
RLOO = _keeping_lone_rewards(
    lambda singleton, _: ref.RLOOAdvantage(singleton=singleton),
    "its docstring names arXiv 2402.14740",
)
TOKEN_BASELINE = of_advantages(baselines.OptimalTokenBaseline(eps=1e-8), "docs/algo/otb.md")
ADVANTAGES = {
    "gae": {
        "advantages": Claim(
            lambda s: _whitened(_gae(s)),
            "its docstring names arXiv 1506.02438 and TRL's PPO, which whitens; "
            "taken from its code: the whitening's eps",
            paper=_gae,
            convention="The advantages are whitened over the batch's valid tokens.",
        ),
        "returns": Claim(partial(_gae, gives="returns"), "its docstring"),
    },
    "grpo": GRPO,
    "grpo_vectorized": GRPO,
    "grpo_passk": of_advantages(
        lambda s: group_relative.PassAtKAdvantage(**_std(s)),
        "its docstring names arXiv 2503.19595; taken from its code: eps",
    ),
    "gdpo": _keeping_lone_rewards(_gdpo, "its docstring gives the three steps", ", and eps"),
    "rloo": RLOO,
    "rloo_vectorized": RLOO,
    "opo": _keeping_lone_rewards(
        lambda singleton, _: baselines.OPOAdvantage(singleton=singleton), "docs/algo/opo.md"
    ),
    "gpg": _keeping_lone_rewards(
        lambda singleton, _: group_relative.GPGAdvantage(singleton=singleton),
        "docs/algo/gpg.md names arXiv 2504.02546",
    ),
    "remax": of_advantages(baselines.ReMaxAdvantage(), "its docstring names arXiv 2310.10505"),
    "reinforce_plus_plus": {
        "advantages": Claim(
            lambda s: _whitened(ref.DiscountedReturn(gamma=s["gamma"])),
            "its docstring names arXiv 2501.03262; taken from its code: the whitening's eps",
        ),
        "returns": Claim(lambda s: ref.DiscountedReturn(gamma=s["gamma"]), "its docstring"),
    },
    "reinforce_plus_plus_baseline": _keeping_lone_rewards(
        lambda singleton, _: _whitened(ref.GRPOAdvantage(std=None, singleton=singleton)),
        "its docstring names arXiv 2501.03262",
        ", and the whitening's eps",
    ),
    "optimal_token_baseline": TOKEN_BASELINE,
    "tir_optimal_token_baseline": TOKEN_BASELINE,
}
