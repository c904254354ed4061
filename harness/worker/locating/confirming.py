"""Whether a change to the target cures a fault, on the cases that showed it and on fresh ones."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from rlparity.families.case import Case
from rlparity.model.checks import SEVERITIES
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.worker.cases.generate import build_case
from rlparity.worker.cases.schedule import REALISTIC, RICH, fixed_recipes
from rlparity.worker.checks.value import AgainstReference
from rlparity.worker.probes.probe import Effort, Mismatch, Probe
from rlparity.worker.rule.differ import differ
from rlparity.worker.rule.trial import Trial
from rlparity.worker.search.fault import Fault
from rlparity.worker.search.table import examine
from rlparity.worker.sides.local import Change

FRESH_SEED = 7000
MOST_SLOTS = 600
MOST_SETTINGS = 6


class Bench:
    def __init__(self, fault: Fault, witness: Mismatch) -> None:
        self.fault, self.examiner = fault, fault.lead.trial().examiner
        self.subject = self.examiner.subject
        like = fault.lead.settings, fault.lead.severity
        first: dict[Probe, Mismatch] = {}
        for each in (m for m in fault.members if (m.settings, m.severity) == like):
            # A stored witness has no recipe, and is too small for its trace to tell much.
            if each.probe not in first and (case := each.trial().case).recipe:
                first |= {each.probe: each} if case.mask.numel() <= MOST_SLOTS else {}
        self.failures = [*list(first.values())[:4], witness]
        self._before: dict[int, tuple[set[tuple[str, str]], list[Mismatch]]] = {}

    def mends_the_failures(self, change: Change) -> bool:
        """The quick test, which most changes fail on their first call."""
        with change():
            return all(
                self.holds(each, each.trial().afresh(self.examiner)) for each in self.failures
            )

    def holds(self, like: Mismatch, trial: Trial) -> bool:
        """To give no verdict is not to hold."""
        # A formula that was bent by an earlier diagnosis may ask for an edit that is no cure.
        earlier = () if like.probe == AgainstReference() else self.fault.allowed
        explanations = dict.fromkeys([earlier + self.fault.companion, ()])
        return any(like.check in like.probe.rerun(trial, like.output, e) for e in explanations)

    def is_confirmed(self, change: Change) -> bool:
        """The fault is gone from every fresh case, and nothing as grave has taken its place."""
        if not self._keeps_what_is_right(change):
            return False
        examiner = self.examiner.with_change(self.examiner.side.change)
        for case in list(self._fresh):
            with change():
                trial = Trial(examiner, case)
                now = {(each.output, each.check) for each in self.as_grave(trial)}
            if not now:
                continue
            kinds, own = self._without_a_change(case)
            with change():
                fails = not now <= kinds or any(self.fault.shown(each, trial) for each in own)
            if fails:
                # It is the likeliest to fail the next change too.
                self._fresh.sort(key=lambda each: each is not case)
                return False
        return True

    @cached_property
    def unpadded(self) -> Trial:
        recipe = Recipe(rows=6, width=5, layout="full", seed=FRESH_SEED)
        return self.examiner.trial(recipe, self.fault.lead.settings)

    def _keeps_what_is_right(self, change: Change) -> bool:
        """A law alone would be content with a loss of 0."""
        output = self.fault.lead.output
        if {AgainstReference.check, *AgainstReference.also_judges} & set(self.fault.checks):
            return True
        before = self.unpadded
        if output not in before.base.outputs:
            return before.predicted(output) is not None
        with change():
            after = Trial(self.examiner, before.case).base.outputs.get(output)
        return after is not None and not differ(before, output, before.base.outputs[output], after)

    def as_grave(self, trial: Trial) -> Iterator[Mismatch]:
        least = SEVERITIES.index(self.fault.lead.severity)
        # The first case gets every filler in every field, where those are the fault.
        is_thorough = least > 0 and trial.case.seed == FRESH_SEED
        for each in examine(trial, Effort.EVERY if is_thorough else Effort.SAMPLE):
            if isinstance(each, Mismatch) and SEVERITIES.index(each.severity) <= least:
                yield each

    def _without_a_change(self, case: Case) -> tuple[set[tuple[str, str]], list[Mismatch]]:
        if id(case) not in self._before:
            found = list(self.as_grave(Trial(self.examiner, case)))
            own = [each for each in found if self.fault.accounts_for(each)]
            self._before[id(case)] = {(each.output, each.check) for each in found}, own
        return self._before[id(case)]

    def fresh_recipes(self) -> list[Recipe]:
        """Those on which the fault showed come first."""
        failed = [each.trial().case.recipe for each in self.failures]
        quick = [
            each for each in fixed_recipes(self.subject) if each.rows * each.width <= MOST_SLOTS
        ]
        usual = [replace(each, width=6) for each in REALISTIC[1:3]]
        if self.fault.lead.severity != "wrong":
            quick = quick[:RICH]
        recipes = dict.fromkeys(replace(each, seed=0) for each in (*failed, *usual, *quick) if each)
        return [replace(each, seed=FRESH_SEED + n) for n, each in enumerate(recipes)]

    @cached_property
    def _fresh(self) -> list[Case]:
        """Under other settings too, or a change could put one of them in as a constant."""
        settings, recipes = self.fault.settings, self.fresh_recipes()
        others: list[Settings] = [{}] if settings else []
        for name, option in self.subject.target.options.items():
            now = settings.get(name, option.default)
            others += [settings | {name: each} for each in option.values if each != now][:1]
        planned = [(each, settings) for each in recipes]
        planned += [
            (recipes[n % RICH % len(recipes)], each)
            for n, each in enumerate(others[:MOST_SETTINGS])
        ]
        return [
            build_case(self.subject, r, self.subject.overrides(s), self.examiner.dtype)
            for r, s in planned
        ]
