"""The search for settings of the new version that give the old version's numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import TypeAlias

from rlparity.families.case import Case
from rlparity.model.witness import Settings
from rlparity.worker.cases.schedule import RICH, fixed_recipes
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.rule.differ import differ_on_call
from rlparity.worker.rule.trial import Trial
from rlparity.worker.search.across import Across, observe, view_of
from rlparity.worker.search.fault import fewest
from rlparity.worker.search.fit import first_confirmed
from rlparity.worker.sides.remote import RemoteSide
from rlparity.worker.sides.side import Observation

Wanted: TypeAlias = Sequence[tuple[Trial, Observation]]
"""Cases, each with what the old version gave."""


def restoring_settings(
    lead: Mismatch, old: RemoteSide, old_defaults: Settings, seed: int
) -> Settings | None:
    """Confirmed on fresh cases, of which at least one differs without them."""
    first, view = lead.trial(), view_of(lead)
    seen: Wanted = [(first, lead.exhibits[0][1])]

    def differing(wanted: Wanted, extra: Settings) -> Iterator[Case]:
        for trial, theirs in wanted:
            trial = trial.under(trial.case.settings | extra)
            ours = observe(trial, view)
            lacks_it = theirs.raised is not None or lead.output not in ours.outputs
            if lacks_it or differ_on_call(trial, lead.output, ours, theirs):
                yield trial.case

    @cache
    def fresh() -> Wanted:
        recipes = [*fixed_recipes(first.subject)[:RICH], *filter(None, [first.case.recipe] * 4)]
        trials = [
            first.examiner.trial(replace(recipe, seed=abs(seed) + 5000 + n), lead.settings).nudged
            for n, recipe in enumerate(recipes)
        ]
        both = [(trial, Across(old, view).calls(trial)[1]) for trial in trials]
        wanted = [(trial, theirs) for trial, theirs in both if theirs.raised is None]
        return wanted if any(differing(wanted, {})) else []

    found = first_confirmed(
        (each for each in _candidates(lead, old_defaults) if not any(differing(seen, each))),
        lambda settings, _: list(differing(fresh(), settings)) if fresh() else None,
    )
    return found and fewest(found, lambda s: s and not any(differing([*seen, *fresh()], s)))


def _candidates(lead: Mismatch, old_defaults: Settings) -> Iterator[Settings]:
    options = lead.trial().subject.target.options
    former = {k: v for k, v in old_defaults.items() if k not in lead.settings}
    if former:
        yield former
    # A step has dozens of settings, and trying each would take longer than comparing it did.
    for name, option in {}.items() if lead.trial().is_step else options.items():
        current = lead.settings.get(name, option.default)
        for value in dict.fromkeys([option.default, *option.values]):
            if value != current and name not in lead.kept:
                yield former | {name: value}
