"""The order of a target's cases: defaults, the user's settings, each option, then drawn ones."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from rlparity.api import Option
from rlparity.families.group_fields import GROUP_SIZE, HALF_TIED
from rlparity.model.recipe import ORDINARY_LOG_RATIO, Recipe
from rlparity.model.requests import Plan
from rlparity.model.witness import Setting, Settings
from rlparity.worker.cases.pairs import covering_pairs, covering_values
from rlparity.worker.targets.subject import Subject

RICH = 4
"""A family's first recipes, on which most faults show."""
COMBINATIONS = 10
LARGEST_SPARE = 2000
"""Slots."""
RECIPES_A_STEP, RECIPES_A_RUNS_STEP = 20, 100
"""A slow target, such as a step, takes one drawn recipe in this many; fewer in a `preflight`."""
OF_A_RUNS_STEP = 3
"""The fixed recipes that it takes under one run. The run's functions take all of theirs."""
LONG_ENOUGH = 2100
"""Under one run, no row is longer than this or than the run's own responses."""
_USUAL = Recipe(rows=32, width=64, rewards="binary", own=((GROUP_SIZE, 8),))
REALISTIC = (
    replace(_USUAL, seed=1),
    replace(_USUAL, seed=2, layout="holes", rewards="equal", own=(*_USUAL.own, (HALF_TIED, True))),
    replace(_USUAL, seed=3, layout="left", ratios="spread", magnitude=0.5),
    replace(_USUAL, seed=4, rewards="equal", own=(*_USUAL.own, (HALF_TIED, True))),
)
"""Like the batches of training: plain; with tool output and ties; off policy; with ties."""


@dataclass(frozen=True)
class Planned:
    recipe: Recipe
    settings: Settings
    thorough: bool = False
    """Gets every probe, and not only the cheap ones and a sample of the rest."""
    spares: Sequence[Recipe] = ()
    """For a step: they take the recipe's place in turn, if on it there is nothing to learn."""
    about: str | None = None
    """For a step: the setting whose one case it is."""


def fixed_recipes(subject: Subject) -> list[Recipe]:
    # The run's seed has no say here, so that the same findings, with the same ids, come each night.
    return [replace(r, seed=n) for n, r in enumerate(subject.target.family.recipes, start=1)]


def fixed_cases(subject: Subject, *own: Settings) -> Iterator[Planned]:
    """`own` is the settings of the user's runs, if they have any."""
    recipes, options = fixed_recipes(subject), subject.target.options
    if subject.run is not None:
        recipes = recipes[:OF_A_RUNS_STEP] if subject.target.trainer else recipes
        longest = max(subject.run.shape.response or 0, LONG_ENOUGH)
        recipes = [replace(each, width=min(each.width, longest)) for each in recipes]
        yield from (Planned(each, own[0], thorough=not n) for n, each in enumerate(recipes))
        return
    if subject.target.trainer is not None:
        yield from _fixed_steps(subject, own)
        return
    for settings in [{}, *filter(None, own)]:
        for index, recipe in enumerate(recipes):
            yield Planned(recipe, settings, thorough=index < 2)
    rare = [r for r in recipes if not _is_ordinary(r)]
    rare += [r for r in recipes if r.rewards == "equal" or (r.rows, r.width) == (1, 1)]
    for name, option in options.items():
        for value in option.values:
            if value == option.default:
                continue
            switches = _switches_code(option, value)
            is_wide = switches and not subject.target.slow
            for index, recipe in enumerate(recipes[:RICH] + rare if is_wide else recipes[:2]):
                yield Planned(recipe, {name: value}, thorough=switches and index == 0)
    for index, settings in enumerate(_combinations(subject)):
        yield Planned(replace(recipes[index % RICH], seed=100 + index), settings)
    for name, option in options.items():
        yield from (Planned(Recipe(), {name: value}) for value in option.invalid)


def spare_cases(subject: Subject, name: str, value: Setting) -> Iterator[Planned]:
    """For a function's setting that no case has shown: alone, and then beside each other value."""
    recipes, options = fixed_recipes(subject), subject.target.options
    for recipe in recipes[2:]:
        if _is_ordinary(recipe) and recipe.rows * recipe.width <= LARGEST_SPARE:
            yield Planned(recipe, {name: value})
    others = ({k: x} for k, option in options.items() if k != name for x in option.values)
    for other in filter(subject.overrides, others):
        yield from (Planned(recipe, other | {name: value}) for recipe in recipes[:2])


def _is_ordinary(recipe: Recipe) -> bool:
    return recipe.empty != "all" and abs(recipe.magnitude) <= ORDINARY_LOG_RATIO


def _combinations(subject: Subject) -> list[Settings]:
    """Some at random, and then enough that any two values which switch code meet."""
    options = {name: each for name, each in subject.target.options.items() if each.values}
    if len(options) < 2:
        return []
    drawn = [draw_settings(subject, random.Random(n), share=0.7) for n in range(COMBINATIONS)]
    factors = {
        name: [*dict.fromkeys([option.default, *switching])]
        for name, option in options.items()
        if (switching := [each for each in option.values if _switches_code(option, each)])
    }
    alone = [{name: value} for name, values in factors.items() for value in values]
    more = covering_pairs(factors, besides=map(subject.all_settings, [*alone, *drawn]))
    return [*drawn, *map(subject.overrides, more if len(factors) > 1 else ())]


def _fixed_steps(subject: Subject, own: Sequence[Settings]) -> Iterator[Planned]:
    """A step is slow, so each value of an option gets one case, and layouts are met in pairs."""
    recipes, options, trainer = fixed_recipes(subject), subject.target.options, subject.trainer
    yield from (Planned(recipe, {}, thorough=index == 0) for index, recipe in enumerate(recipes))
    busy = subject.overrides(dict(trainer.busy))
    yield from (Planned(recipe, each) for each in (*own, busy) if each for recipe in recipes[:3])
    alone: list[Settings] = [
        {name: value}
        for name, option in options.items()
        for value in option.values
        if name not in trainer.layouts and value != option.default
    ]
    spares = recipes[1:]
    for each in alone:
        (name,) = each
        yield Planned(recipes[0], _with_companions(subject, each), spares=spares, about=name)
    for together in map(dict, trainer.combinations):
        if together.keys() <= options.keys():
            yield Planned(recipes[0], subject.overrides(together), spares=spares)
    numbers: Settings = {k: x for each in alone for k, x in each.items() if isinstance(x, float)}
    if numbers and _takes(subject, {}, numbers):  # A sum over a long row may overflow under them.
        longest = max(recipes, key=lambda each: each.width)
        yield Planned(longest, _with_companions(subject, numbers))
    for switch in trainer.fused_losses:
        fused: Settings = {switch: True}
        yield from (Planned(recipe, fused) for recipe in recipes[:2])
        yield from (Planned(recipes[0], _with_companions(subject, each | fused)) for each in alone)
    laid_out = [name for name in trainer.layouts if name in options]
    factors = {k: [*dict.fromkeys([options[k].default, *options[k].values])] for k in laid_out}
    # The first two recipes differ in ranks and in whether the embeddings are tied.
    for each in covering_pairs(factors, partial(_takes, subject, busy)) if factors else ():
        yield from (Planned(r, _with_companions(subject, busy | each)) for r in recipes[:2])
    # LoRA is not among the pairs, where it would hide the gradient of what it freezes.
    if factors and (adapted := next((each for each in alone if trainer.lora in each), None)):
        for each in covering_values(factors, partial(_takes, subject, adapted)):
            yield from (Planned(r, _with_companions(subject, adapted | each)) for r in recipes[:2])


def _with_companions(subject: Subject, settings: Settings) -> Settings:
    settings, companions = subject.overrides(settings), subject.trainer.companions
    keys = [key for name, value in settings.items() for key in (name, f"{name}={value}")]
    needed = {name: value for key in keys for name, value in companions.get(key, {}).items()}
    return subject.overrides(needed | settings)


def _takes(subject: Subject, busy: Settings, settings: Settings) -> bool:
    return subject.trainer.takes(subject.all_settings(_with_companions(subject, busy | settings)))


def _switches_code(option: Option, value: Setting) -> bool:
    """Whether a value may take another path through the code, and not only scale a number."""
    return not (isinstance(value, float) and isinstance(option.default, float)) or not (
        value and option.default
    )


def drawn_cases(subject: Subject, plan: Plan, own: Settings) -> Iterator[Planned]:
    is_step = subject.target.trainer is not None
    is_slow = subject.target.slow or (is_step and subject.trainer.micro_batches)
    stride = (RECIPES_A_RUNS_STEP if subject.run else RECIPES_A_STEP) if is_slow else 1
    for index, recipe in enumerate(plan.recipes[::stride]):
        chance = random.Random(f"{plan.seed} {subject.id} {index}")
        draw = _draw_for_a_step if is_step else draw_settings
        yield Planned(recipe, own if subject.run or (own and index % 2) else draw(subject, chance))


def _draw_for_a_step(subject: Subject, chance: random.Random) -> Settings:
    drawn = (draw_settings(subject, chance, share=0.25) for _ in range(20))
    return _with_companions(subject, next(filter(partial(_takes, subject, {}), drawn), {}))


def draw_settings(subject: Subject, chance: random.Random, share: float = 0.4) -> Settings:
    return subject.overrides(
        {
            name: chance.choice(option.values)
            for name, option in subject.target.options.items()
            if option.values and chance.random() < share
        }
    )
