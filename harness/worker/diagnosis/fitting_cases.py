"""The failing cases to which a diagnosis is fitted, and further ones like them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rlparity.causes.cause import Explanation
from rlparity.model.recipe import Recipe
from rlparity.worker.cases.schedule import fixed_recipes
from rlparity.worker.checks.value import AgainstReference
from rlparity.worker.diagnosis.votes import Evidence
from rlparity.worker.probes.probe import Mismatch, Probe
from rlparity.worker.rule.trial import Trial

ENOUGH = 6
LARGEST_DIAGNOSED = 20_000
"""Slots. A diagnosis tries hundreds of causes, and none of them needs so many."""


@dataclass(frozen=True)
class FittingCases:
    lead: Mismatch
    failing: tuple[Mismatch, ...]
    """One for each case."""
    probes: tuple[Probe, ...]

    @classmethod
    def of(cls, lead: Mismatch, alike: Sequence[Mismatch]) -> "FittingCases":
        laws = dict.fromkeys(each.probe for each in alike if each.probe.telling)
        by_case = [m for m in {m.number: m for m in alike}.values() if m.slots <= LARGEST_DIAGNOSED]
        small = sorted(by_case, key=lambda each: (each.slots > 400, each.number))[:ENOUGH]
        return cls(lead, tuple(small), (AgainstReference(), *laws))

    def evidence(self, allowed: Explanation) -> Evidence:
        lacking = max((2 if self.lead.trial().is_step else ENOUGH) - len(self.failing), 0)
        more = self._further(like_these=lacking, rich=2, seed=1000)
        trials = [*(each.trial() for each in self.failing), *more]
        return Evidence(self.lead.output, trials, self.probes, allowed)

    def fresh(self, allowed: Explanation) -> Evidence:
        again = 1 if self.lead.trial().is_step else 3
        trials = self._further(like_these=again, rich=again + 1, seed=2000)
        return Evidence(self.lead.output, trials, self.probes, allowed)

    def _further(self, like_these: int, rich: int, seed: int) -> list[Trial]:
        examiner = self.lead.trial().examiner
        own: list[Recipe] = [r for each in self.failing if (r := each.trial().case.recipe)]
        recipes = (own * like_these)[:like_these] + fixed_recipes(examiner.subject)[:rich]
        return [
            examiner.kept_trial(replace(recipe, seed=seed + index), self.lead.settings)
            for index, recipe in enumerate(recipes)
        ]
