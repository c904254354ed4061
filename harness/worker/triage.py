"""Sorting one output's failures into faults: one for each cause."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from rlparity.causes.cause import Explanation
from rlparity.model.checks import table_order
from rlparity.model.findings import stable_id
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.worker.diagnosis.diagnose import diagnose
from rlparity.worker.diagnosis.evidence import Evidence
from rlparity.worker.diagnosis.fit import UNDEFINED
from rlparity.worker.probes import failure_of
from rlparity.worker.schedule import RICH, fixed_recipes
from rlparity.worker.sighting import Sighting
from rlparity.worker.trial import Examiner, Trial

# Probes whose failures may be one fault seen from several sides.
NUMERIC = {"reference", "padding", "unmasked", "split", "order", "twin", "history"}
MOST_DIAGNOSES = 5
POOL = 6


@dataclass
class Fault:
    lead: Sighting
    settings: Settings
    sightings: list[Sighting]
    allowed: Explanation = ()
    causes: Explanation = ()
    """Those allowed for and then its own; empty if there is no diagnosis."""
    allowed_for: list[str] = field(default_factory=list)
    unexplained_by: Sequence[Explanation] = ((),)
    """It fails under each of these."""
    companion: Explanation = ()
    """A second cause that was found with this one, and gets a finding of its own."""
    id: str = ""

    @property
    def checks(self) -> list[str]:
        return sorted({sighting.check for sighting in self.sightings}, key=table_order)


def is_numeric(sighting: Sighting) -> bool:
    return (
        sighting.probe.partition(":")[0] in NUMERIC
        and sighting.check not in ("runs", "empty")
        and not (sighting.failure and sighting.failure.aspect == "exception")
    )


class Triage:
    def __init__(self, examiner: Examiner, output: str, known: Sequence[Explanation]) -> None:
        self.examiner, self.output, self.known = examiner, output, known
        self.faults: dict[str, Fault] = {}
        self.searches = 0

    def sort(self, sightings: list[Sighting]) -> list[Fault]:
        pending = sorted(sightings, key=lambda sighting: sighting.priority)
        while pending:
            lead = pending[0]
            diagnosed = [f for f in self.faults.values() if f.causes] if is_numeric(lead) else []
            if owner := self._cannot_be_allowed_for(diagnosed, lead):
                owner.sightings.append(pending.pop(0))
                continue
            fault = Fault(
                lead, lead.settings, [], unexplained_by=[(), *(f.causes for f in diagnosed)]
            )
            fault.settings = self._needed_settings(fault)
            earlier = [f for f in diagnosed if f.settings.keys() <= fault.settings.keys()]
            fault.allowed_for = [f.id for f in earlier]
            applying = [
                f for f in earlier if any(lead.has_settings(s.settings) for s in f.sightings)
            ]
            fault.allowed = applying[-1].causes if applying else ()
            settled = self._explain(fault, pending)
            if settled is None:
                settled = fault.sightings = self._alike(fault, pending)
            if not self._refines_an_earlier(fault, diagnosed):
                self._record(fault)
            done = set(settled)
            pending = [sighting for sighting in pending if sighting not in done]
        return list(self.faults.values())

    def _cannot_be_allowed_for(self, diagnosed: list[Fault], lead: Sighting) -> Fault | None:
        """A fault that breaks this law anyway, under settings with no reference to predict it."""
        if not diagnosed or self.examiner.subject.reference(self.output, lead.settings):
            return None
        return next(
            (
                fault
                for fault in diagnosed
                if fault.causes[-1].needs_reference
                and lead.check in fault.checks
                and fault.settings.keys() <= lead.settings.keys()
            ),
            None,
        )

    def _needed_settings(self, fault: Fault) -> Settings:
        lead, settings = fault.lead, fault.lead.settings
        for name in lead.settings if lead.check != "validation" else ():
            fewer = {k: v for k, v in settings.items() if k != name}
            trial = Trial(self.examiner, replace(lead.trial().case, settings=fewer))
            if all(
                failure_of(lead.check, trial, lead.probe, self.output, c)
                for c in fault.unexplained_by
            ):
                settings = fewer
        return settings

    @staticmethod
    def _alike(fault: Fault, pending: list[Sighting]) -> list[Sighting]:
        """With no diagnosis to tell causes apart, what fails under the same settings is one."""
        lead = fault.lead
        reached = [s for s in pending if s.has_settings(fault.settings)]
        if lead.probe == "paper":
            return [s for s in reached if s.probe == "paper"]
        if not is_numeric(lead):
            return [s for s in reached if s.check == lead.check and s.probe != "paper"]
        numeric = [s for s in reached if is_numeric(s)]
        checks = {s.check for s in numeric if s.settings in (lead.settings, fault.settings)}
        if checks & {"value", "gradient"}:
            checks |= {"value", "gradient"}
        return [s for s in numeric if s.check in checks]

    def _explain(self, fault: Fault, pending: list[Sighting]) -> list[Sighting] | None:
        """Diagnoses the fault, and returns the sightings of which nothing is left to explain."""
        if not is_numeric(fault.lead) or self.searches >= MOST_DIAGNOSES:
            return None
        self.searches += 1
        for allowed in dict.fromkeys([fault.allowed, ()]):
            found = self._search(fault, allowed, pending)
            if found is None or allowed + found[:1] in fault.unexplained_by:
                continue
            found = _law_breaker_first(found, allowed, pending)
            # Of a pair, the first is this fault and the second is found again with it allowed for.
            causes = allowed + found[:1]
            open_ones = [s for s in pending if is_numeric(s) or s.check == "poison"]
            settled = [s for s in open_ones if not _fails(s, causes)]
            shared = [
                s
                for s in (open_ones if found[1:] else ())
                if not _fails(s, allowed + found) and _fails(s, allowed + found[1:])
            ]
            members = sorted({*settled, *shared}, key=lambda sighting: sighting.priority)
            if members and is_numeric(members[0]):
                if members[0] is not fault.lead:
                    fault.lead = members[0]
                    fault.settings = self._needed_settings(fault)
                fault.sightings, fault.allowed, fault.causes = members, allowed, causes
                fault.companion = found[1:]
                return settled
        return None

    def _search(
        self, fault: Fault, allowed: Explanation, pending: list[Sighting]
    ) -> Explanation | None:
        subject, lead = self.examiner.subject, fault.lead
        alike = [s for s in pending if is_numeric(s) and s.settings == lead.settings]
        probes = list(
            dict.fromkeys(
                ["reference", *(s.probe for s in alike if s.probe in ("padding", "split"))]
            )
        )
        by_case = {s.number: s for s in alike}.values()
        small = sorted(by_case, key=lambda s: (s.trial().case.mask.numel() > 400, s.number))[:POOL]
        rich = fixed_recipes(subject)[:RICH]
        failing = [s.recipe for s in small if s.recipe is not None]

        def trials(recipes: Sequence[Recipe], seed: int) -> list[Trial]:
            return [
                self.examiner.kept_trial(replace(recipe, seed=seed + index), lead.settings)
                for index, recipe in enumerate(recipes)
            ]

        pool = [s.trial() for s in small] + trials(
            (failing * POOL)[: POOL - len(small)] + rich[:2], 1000
        )
        fresh = cache(
            lambda: Evidence(self.output, trials((failing * 3)[:3] + rich, 2000), probes, allowed)
        )
        known = [k[len(allowed) :] for k in self.known if k[:-1] == allowed]
        evidence = Evidence(self.output, pool, probes, allowed)
        return diagnose(evidence, fresh, known, pairs=lead.severity == "wrong")

    @staticmethod
    def _refines_an_earlier(fault: Fault, diagnosed: list[Fault]) -> bool:
        """Variants of a cause may agree under one setting and part under the next: one fault."""
        if len(fault.causes) != 1 or fault.companion:
            return False
        for earlier in diagnosed:
            is_variant = list(map(type, earlier.causes)) == [type(fault.causes[0])]
            if is_variant and not any(_fails(each, fault.causes) for each in earlier.sightings):
                earlier.causes = fault.causes
                earlier.sightings += fault.sightings
                return True
        return False

    def _record(self, fault: Fault) -> None:
        # A departure from the paper is judged with the declared convention allowed for.
        allowed_for = ["convention"] if fault.lead.probe == "paper" else fault.allowed_for
        target = self.examiner.subject.id
        fault.id = stable_id(target, self.output, fault.checks[0], fault.settings, allowed_for)
        if fault.id in self.faults and fault.causes:
            twin_id = fault.id
            fault.allowed_for = [*fault.allowed_for, twin_id]
            fault.id = stable_id(
                target, self.output, fault.checks[0], fault.settings, fault.allowed_for
            )
        if fault.id in self.faults:
            self.faults[fault.id].sightings += fault.sightings
        else:
            self.faults[fault.id] = fault


def _law_breaker_first(
    found: Explanation, allowed: Explanation, pending: list[Sighting]
) -> Explanation:
    """So that a fault which breaks a law keeps its id when a second fault joins it."""
    law = next((s for s in pending if s.probe in ("padding", "split")), None)
    if found[1:] and law is not None and not _fails(law, allowed + found[1:]):
        return found[::-1]
    return found


def _fails(sighting: Sighting, causes: Explanation) -> bool:
    try:
        return sighting.fails_despite(causes)
    except UNDEFINED:
        return True
