"""The search for settings of the new version that give the old version's numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rlparity.model.witness import Settings
from rlparity.worker.case import Case
from rlparity.worker.observe import Observation
from rlparity.worker.pairs.contrast import mismatches
from rlparity.worker.pairs.pair import Difference, Pair
from rlparity.worker.pairs.side import WHOLE
from rlparity.worker.schedule import RICH, fixed_recipes
from rlparity.worker.variants import nudged


def restoring_settings(
    pair: Pair, lead: Difference, old_defaults: Settings, seed: int
) -> Settings | None:
    """Confirmed on fresh cases, of which at least one differs without them."""
    fresh: list[tuple[Case, Observation]] = []
    for settings in _candidates(pair, lead, old_defaults):
        if _differs(pair, lead, lead.case, lead.old, settings):
            continue
        fresh = fresh or _fresh(pair, lead, seed)
        if not any(_differs(pair, lead, case, old, {}) for case, old in fresh):
            return None
        if not any(_differs(pair, lead, case, old, settings) for case, old in fresh):
            return _fewest(pair, lead, [(lead.case, lead.old), *fresh], settings)
    return None


def _candidates(pair: Pair, lead: Difference, old_defaults: Settings) -> Iterator[Settings]:
    options = {k: v for k, v in pair.now.options.items() if k not in lead.kept}
    former = {k: v for k, v in old_defaults.items() if k not in lead.case.settings}
    if former:
        yield former
    for name, option in options.items():
        current = lead.case.settings.get(name, option.default)
        for value in dict.fromkeys([option.default, *option.values]):
            if value != current:
                yield former | {name: value}


def _fresh(pair: Pair, lead: Difference, seed: int) -> list[tuple[Case, Observation]]:
    recipes = fixed_recipes(pair.shared)[:RICH] + [lead.recipe] * 4
    built = [
        pair.build(replace(recipe, seed=abs(seed) + 5000 + index), lead.case.settings)
        for index, recipe in enumerate(recipes)
        if recipe is not None
    ]
    cases = [nudged(case, pair.shared.target.family) for case in built]
    seen = pair.old.see_all([(case, [lead.view]) for case in cases])
    return [(case, old) for case, (old,) in zip(cases, seen, strict=True) if old.raised is None]


def _differs(pair: Pair, lead: Difference, case: Case, old: Observation, extra: Settings) -> bool:
    trial = pair.new.trial(replace(case, settings=case.settings | extra))
    new = pair.new.see(trial, lead.view)
    if lead.view == WHOLE:
        trial.base = new
    if old.raised is not None or lead.output not in new.outputs:
        return True
    return lead.output in mismatches(trial, old, new)


def _fewest(
    pair: Pair, lead: Difference, cases: Sequence[tuple[Case, Observation]], settings: Settings
) -> Settings:
    for name in list(settings):
        fewer = {k: v for k, v in settings.items() if k != name}
        if fewer and not any(_differs(pair, lead, case, old, fewer) for case, old in cases):
            settings = fewer
    return settings
