"""Which target of an upstream, under which settings, gives another target's gradients."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rlparity.families.case import Case
from rlparity.model.checks import table_order
from rlparity.model.recipe import Recipe
from rlparity.model.requests import Match, Matched, MatchTarget
from rlparity.model.witness import Settings
from rlparity.worker.cases.schedule import fixed_recipes
from rlparity.worker.checks.split import InParts
from rlparity.worker.evidence.impact import impact_across
from rlparity.worker.evidence.summary import contrasted
from rlparity.worker.formulas.samples import CONFIRMING, FITTING
from rlparity.worker.formulas.settings_search import CLOSE, SettingsSearch
from rlparity.worker.handlers.identify import identify_output
from rlparity.worker.probes.probe import Effort, Mismatch, Probe
from rlparity.worker.rule.differ import Compares
from rlparity.worker.rule.trial import Examiner, Trial
from rlparity.worker.search.across import Across, checks_held, side_by_side, view_of, views
from rlparity.worker.search.fault import Fault
from rlparity.worker.search.fit import ATTEMPTS, first_confirmed
from rlparity.worker.search.table import Whole
from rlparity.worker.sides.remote import RemoteSide
from rlparity.worker.sides.side import Observation
from rlparity.worker.targets.loading import Suite, SuiteError
from rlparity.worker.targets.subject import Subject

DEEPENED = 3
"""How many of the nearest candidates get the slow search."""
OUT_OF_REACH = 1e9
"""For a bound that the wanted target does not have. It is above exp(20)."""


def match_target(suite: Suite, request: MatchTarget) -> Matched:
    wanted = RemoteSide(suite.ask_host, request.target, settings=request.settings)
    candidates = [suite.subject(target) for target in request.candidates]
    candidates = [each for each in candidates if each.target.trainer is None]
    return Matching(wanted, request.output, abs(request.seed)).among(candidates)


class Matching:
    def __init__(self, wanted: RemoteSide, output: str, seed: int) -> None:
        self.wanted, self.output, self.seed = wanted, output, seed
        self.settings = wanted.settings or {}
        self.identity, fields = wanted.run(identify_output, output, self.settings, seed)
        if self.identity.error:
            raise SuiteError(f"{wanted.target} cannot be matched: {self.identity.error}.")
        numbers = [x for x in (self.settings | fields).values() if isinstance(x, float)]
        # One framework takes a bound as ε, and another as 1 + ε.
        self.hints = [*numbers, *(round(1 + x, 12) for x in numbers), OUT_OF_REACH]
        self.not_tried: list[str] = []
        self.nearest: list[SettingsSearch] = []
        self.latest = _Fresh([], [], 0)

    def among(self, candidates: list[Subject]) -> Matched:
        topic = self.wanted.outline.target.topic
        candidates = sorted(candidates, key=lambda subject: subject.target.topic != topic)
        close = (search for search in self._improving(candidates) if search.score < CLOSE)
        if found := first_confirmed(close, self._counterexamples, SettingsSearch.refit):
            return Matched(match=self._match(found, self.latest), not_tried=self.not_tried)
        best = min(self.nearest, key=lambda each: round(each.score, 6), default=None)
        return Matched(match=self._nearest(best) if best else None, not_tried=self.not_tried)

    def _improving(self, candidates: list[Subject]) -> Iterator[SettingsSearch]:
        """The cheap search on each output of each, before the slow one on any."""
        searches = []
        for subject in candidates:
            for search in filter(None, (self._search(subject, each) for each in subject.results)):
                search.descent.descend(rounds=1)
                searches.append(search)
                yield search
        self.nearest = sorted(searches, key=lambda each: round(each.score, 6))[:DEEPENED]
        for search in self.nearest:
            search.descent.descend()
            search.descent.escape()
            search.descent.descend()
            yield search

    def _search(self, subject: Subject, output: str) -> SettingsSearch | None:
        """None unless the output is of the same kind as the wanted one."""
        wanted = replace(self.wanted, renamed=(self.output, output))
        examiner, wanted = side_by_side(subject, wanted)
        trials = _trials(examiner, FITTING, {}, self.seed)
        old = wanted(trials[0].case.call(seed=self.seed))
        if output not in old.outputs or not old.read <= trials[0].case.tensors.keys():
            return None
        start, new = _giving(trials[0], output)
        if new.adapter_failed:
            self.not_tried.append(f"{subject.id}: {new.raised}")
        theirs, ours = old.outputs[output], new.outputs.get(output)
        if ours is None or ours.gradients.keys() != theirs.gradients.keys():
            return None
        compares: Compares = "gradient" if theirs.gradients else "both"
        search = SettingsSearch(examiner, wanted, output, compares, start, self.hints)
        search.add([trial.case for trial in trials])
        return search if math.isfinite(search.score) else None

    def _fresh(self, search: SettingsSearch, attempt: int) -> "_Fresh":
        examiner, seed = search.examiner, self.seed + 1000 * attempt
        recipes = (*CONFIRMING, *fixed_recipes(examiner.subject))
        trials = _trials(examiner, recipes, search.simplest(), seed)
        found = _mismatches(search, trials, search.compares)
        differing = [each.trial() for each in found if view_of(each) == Whole()]
        whole = Across(search.wanted, Whole())
        calls = (whole.calls(trial) for trial in trials if trial not in differing)
        return _Fresh(trials, found, sum(all(search.output in o.outputs for o in c) for c in calls))

    def _counterexamples(self, search: SettingsSearch, attempt: int) -> list[Case] | None:
        self.latest = fresh = self._fresh(search, attempt)
        ordinary = [each.trial().case for each in fresh.mismatches if each.occasion is Whole]
        return ordinary if ordinary or 2 * fresh.agreeing > len(fresh.trials) else None

    def _nearest(self, search: SettingsSearch) -> Match:
        match = self._match(search, self._fresh(search, ATTEMPTS + 1)._replace(agreeing=0))
        ours = identify_output(search.examiner.subject, search.output, match.settings, self.seed)[0]
        formulas = [
            f"{name} computes {identity.reference}."
            for name, identity in ((self.wanted.target, self.identity), (match.target, ours))
            if identity.reference
        ]
        return replace(match, differences=[*formulas, *match.differences])

    def _match(self, search: SettingsSearch, fresh: "_Fresh") -> Match:
        subject = search.examiner.subject
        leads: dict[type[Probe], Mismatch] = {m.occasion: m for m in reversed(fresh.mismatches)}
        if Whole in leads:
            leads = {Whole: leads[Whole]}  # It shows on every other occasion too.
        ordered = sorted(leads.values(), key=lambda lead: table_order(lead.check))
        sentences = list(map(self._sentence, ordered))
        whole = [each.id for each in (self.wanted.outline, subject) if not each.target.run_step]
        if len(whole) == 1:
            sentences += [f"Micro-batches were not compared: {whole[0]} is run on whole batches."]
        if search.compares == "gradient" and fresh.agreeing:
            in_value = _mismatches(search, fresh.trials[: len(FITTING)], "both")
            if lead := next((each for each in in_value if each.occasion is Whole), None):
                sentences.append(f"The value differs. {self._sentence(lead)}")
        lead = leads.get(Whole) or leads.get(InParts)
        return Match(
            target=subject.id,
            output=search.output,
            settings=fresh.trials[0].case.settings,
            confirmed_on=fresh.agreeing,
            compared="gradients" if search.compares == "gradient" else "values",
            differences=sentences,
            impact=impact_across(lead, iter(())) if lead else None,
        )

    def _sentence(self, lead: Mismatch) -> str:
        subject, case = lead.trial().subject, lead.trial().case
        names = self.wanted.target, subject.id
        sentence = contrasted(Fault(lead, settings=lead.settings).shrunk(lead), *names)
        if lead.occasion is not InParts:
            return sentence
        theirs = replace(case, settings=self.settings)
        verdicts = (
            self.wanted.run(checks_held, "cpu", theirs, self.output, InParts()),
            checks_held(subject, "cpu", case, lead.output, InParts()),
        )
        for name, held in zip(names, verdicts, strict=True):
            if held.get(InParts.check) is False:
                sentence += f" {name} does not give the whole batch's numbers when it is split."
        return sentence


class _Fresh(NamedTuple):
    trials: list[Trial]
    mismatches: list[Mismatch]
    agreeing: int
    """The cases on which both gave numbers, and the same."""


def _trials(
    examiner: Examiner, recipes: Sequence[Recipe], settings: Settings, seed: int
) -> list[Trial]:
    seeded = (replace(recipe, seed=n) for n, recipe in enumerate(recipes, seed))
    return [examiner.trial(recipe, settings).nudged for recipe in seeded]


def _giving(trial: Trial, output: str) -> tuple[Settings, Observation]:
    """The defaults, or else the first setting that switches the output on."""
    options = () if output in trial.base.outputs else trial.subject.target.options.items()
    for settings in ({name: value} for name, option in options for value in option.values):
        if output in (seen := trial.under(dict(settings)).base).outputs:
            return dict(settings), seen
    return {}, trial.base


def _mismatches(search: SettingsSearch, trials: list[Trial], compares: Compares) -> list[Mismatch]:
    return [
        mismatch
        for trial in trials
        for view in views(trial, search.wanted, Effort.SAMPLE)
        for mismatch in Across(search.wanted, view, compares).mismatches(trial)
    ]
