"""Recipes drawn by Hypothesis, once a run, so that every worker has the same."""

import math
import random
import secrets
import tempfile
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar, get_args

from hypothesis import HealthCheck, Phase, Verbosity, configuration, given, seed, settings
from hypothesis import strategies as st

from rlparity.model import recipe as regimes
from rlparity.model.recipe import ORDINARY_LOG_RATIO, Recipe

SMALLEST_MAGNITUDE = 0.05
LARGEST_MAGNITUDE = 700.0
STEPS = 64
RECIPES_AN_EXAMPLE, HISTORIES_AN_EXAMPLE = 40, 8
Drawn = TypeVar("Drawn")


def fresh_seed() -> int:
    return secrets.randbelow(10**9)


# Only `sampled_from` is used. Hypothesis mixes constants harvested from loaded modules into its
# integers and floats, so with those the recipes of one seed would depend on what is imported.
@cache
def _among(low: int, high: int, step: int = 1) -> st.SearchStrategy[int]:
    return st.sampled_from(range(low, high + 1, step))


@cache
def _regime(literal: Any) -> st.SearchStrategy[Any]:
    return st.sampled_from(get_args(literal))


@cache
def _log_uniform(low: float, high: float) -> st.SearchStrategy[float]:
    span = math.log(high / low)
    return _among(1, STEPS).map(lambda step: round(low * math.exp(span * step / STEPS), 3))


@st.composite
def _recipes(draw: st.DrawFn) -> Recipe:
    shape = draw(st.sampled_from(["small"] * 16 + ["medium"] * 6 + ["tall", "wide"]))
    rows, width = {
        "small": (_among(1, 8), _among(1, 10)),
        "medium": (_among(2, 20), _among(4, 48)),
        "tall": (_among(32, 104, 3), _among(1, 12)),
        "wide": (_among(1, 4), _among(130, 2000, 55)),
    }[shape]
    ratios: regimes.Ratios
    empties: dict[regimes.Empty, int] = {"none": 24, "rows": 7, "all": 1}
    if draw(_among(1, 8)) == 8:
        ratios = draw(st.sampled_from(["token", "row"]))
        size = draw(_log_uniform(ORDINARY_LOG_RATIO, LARGEST_MAGNITUDE))
    else:
        ratios = draw(_regime(regimes.Ratios))
        size = draw(_log_uniform(SMALLEST_MAGNITUDE, ORDINARY_LOG_RATIO))
    sign = draw(st.sampled_from([1, -1])) if ratios in ("token", "row") else 1
    return Recipe(
        rows=draw(rows),
        width=draw(width),
        layout=draw(_regime(regimes.Layout)),
        empty=draw(
            st.sampled_from([each for each, weight in empties.items() for _ in range(weight)])
        ),
        logp=draw(_regime(regimes.LogProbs)),
        ratios=ratios,
        magnitude=sign * size,
        advantages=draw(_regime(regimes.Advantages)),
        rewards=draw(_regime(regimes.Rewards)),
        groups=draw(_regime(regimes.Groups)),
        episodes=draw(_regime(regimes.Episodes)),
        parts=draw(_regime(regimes.Parts)),
        dtype=draw(_regime(regimes.Precision)),
    )


@st.composite
def _histories(draw: st.DrawFn) -> tuple[Recipe, ...]:
    """Stretches of training, each of its own kind, so that state rises and falls by turns.

    A state machine of Hypothesis would choose its rules by integers that depend on the imports.
    """
    stretch = st.builds(
        Recipe,
        rows=_among(1, 6),
        width=_among(1, 6),
        ratios=st.sampled_from(["zero", "tiny", "small", "spread"]),
        rewards=_regime(regimes.Rewards),
        steps=st.sampled_from([1, 1, 2, 5, 20]),
    )
    return tuple(draw(stretch) for _ in range(draw(_among(1, 5))))


def _one_example(strategy: st.SearchStrategy[Drawn], count: int, example_seed: int) -> list[Drawn]:
    examples: list[list[Drawn]] = []

    @seed(example_seed)
    @settings(
        settings.get_profile("default"),
        max_examples=2,  # The first is always the simplest.
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(st.lists(strategy, min_size=count, max_size=count))
    def collect(example: list[Drawn]) -> None:
        examples.append(example)

    collect()
    return examples[-1]


def _with_histories(example_seed: int) -> list[Recipe]:
    recipes = _one_example(_recipes(), RECIPES_AN_EXAMPLE, example_seed)
    plain = [
        n
        for n, each in enumerate(recipes)
        if each.empty == "none" and abs(each.magnitude) <= ORDINARY_LOG_RATIO
    ]
    histories = _one_example(_histories(), HISTORIES_AN_EXAMPLE, example_seed)
    for n, history in zip(plain[::2], histories, strict=False):
        recipes[n] = replace(recipes[n], history=history)
    return recipes


def draw_recipes(run_seed: int, count: int) -> list[Recipe]:
    """A larger count extends a smaller one.

    Hypothesis's successive examples are mostly mutations of one another, so each of its runs
    gives one example only: a list of independent recipes.
    """
    seeds = random.Random(run_seed)
    drawn: list[Recipe] = []
    with tempfile.TemporaryDirectory() as home:
        configuration.set_hypothesis_home_dir(home)
        try:
            while len(drawn) < count:
                example = _with_histories(seeds.getrandbits(64))
                drawn += [replace(recipe, seed=seeds.getrandbits(31)) for recipe in example]
        finally:
            configuration.set_hypothesis_home_dir(None)
    return drawn[:count]
