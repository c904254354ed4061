"""The order of a target's cases: defaults, the user's settings, each option, then drawn ones."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

from rlparity.api import Option
from rlparity.model.recipe import ORDINARY_LOG_RATIO, Recipe
from rlparity.model.requests import Plan
from rlparity.model.witness import Setting, Settings
from rlparity.worker.targets.subject import Subject

RICH = 4
"""A family's first recipes, on which most faults show."""
COMBINATIONS = 10


@dataclass(frozen=True)
class Planned:
    recipe: Recipe
    settings: Settings
    thorough: bool = False
    """Gets every probe, and not only the cheap ones and a sample of the rest."""


def fixed_recipes(subject: Subject) -> list[Recipe]:
    # The run's seed has no say here, so that the same findings, with the same ids, come each night.
    return [replace(r, seed=n) for n, r in enumerate(subject.target.family.recipes, start=1)]


def fixed_cases(subject: Subject, own: Settings) -> Iterator[Planned]:
    """`own` is the user's settings, if they have any."""
    recipes, options = fixed_recipes(subject), subject.target.options
    for settings in [{}, own] if own else [{}]:
        for index, recipe in enumerate(recipes):
            yield Planned(recipe, settings, thorough=index < 2)
    rare = [r for r in recipes if r.empty == "all" or abs(r.magnitude) > ORDINARY_LOG_RATIO]
    rare += [r for r in recipes if r.rewards == "equal" or (r.rows, r.width) == (1, 1)]
    for name, option in options.items():
        for value in option.values:
            if value == option.default:
                continue
            switches = _switches_code(option, value)
            for index, recipe in enumerate(recipes[:RICH] + rare if switches else recipes[:2]):
                yield Planned(recipe, {name: value}, thorough=switches and index == 0)
    varied = sum(bool(option.values) for option in options.values())
    for index in range(COMBINATIONS if varied > 1 else 0):
        settings = draw_settings(subject, random.Random(index), share=0.7)
        yield Planned(replace(recipes[index % RICH], seed=100 + index), settings)
    for name, option in options.items():
        yield from (Planned(Recipe(), {name: value}) for value in option.invalid)


def _switches_code(option: Option, value: Setting) -> bool:
    """Whether a value may take another path through the code, and not only scale a number."""
    return not (isinstance(value, float) and isinstance(option.default, float)) or not (
        value and option.default
    )


def drawn_cases(subject: Subject, plan: Plan, own: Settings) -> Iterator[Planned]:
    for index, recipe in enumerate(plan.recipes):
        chance = random.Random(f"{plan.seed} {subject.id} {index}")
        yield Planned(recipe, own if own and index % 2 else draw_settings(subject, chance))


def draw_settings(subject: Subject, chance: random.Random, share: float = 0.4) -> Settings:
    return subject.overrides(
        {
            name: chance.choice(option.values)
            for name, option in subject.target.options.items()
            if option.values and chance.random() < share
        }
    )
