"""Which target of an upstream, under which settings, gives another target's gradients."""

import math
from collections.abc import Iterator
from dataclasses import replace

from rlparity.model.pairing import Match, Matched, MatchTarget
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.worker.case import Case
from rlparity.worker.formulas.samples import CONFIRMING, FITTING
from rlparity.worker.formulas.settings_search import CLOSE, SettingsSearch
from rlparity.worker.observe import Observation
from rlparity.worker.pairs.change_witness import contrasted
from rlparity.worker.pairs.cross_pair import CrossPair, Wanted
from rlparity.worker.pairs.impact import impact
from rlparity.worker.pairs.pair import OCCASIONS, Difference, Shot
from rlparity.worker.pairs.side import WHOLE, Side, adapter_failed, remote_side
from rlparity.worker.schedule import fixed_recipes
from rlparity.worker.suite import Suite, SuiteError
from rlparity.worker.variants import nudged

DEEPENED = 3
"""How many of the nearest candidates get the slow search."""
REFITS = 4


def match_target(suite: Suite, request: MatchTarget) -> Matched:
    wanted = Wanted(request.target, remote_side(request.target), request.output, request.settings)
    candidates = [Side(suite.subject(target)) for target in request.candidates]
    return Matching(wanted, abs(request.seed)).among(candidates)


class Matching:
    def __init__(self, wanted: Wanted, seed: int) -> None:
        self.wanted, self.seed = wanted, seed
        self.identity, fields = wanted.side.identify(wanted.output, wanted.settings, seed)
        if self.identity.error:
            raise SuiteError(f"{wanted.target} cannot be matched: {self.identity.error}.")
        numbers = [x for x in (wanted.settings | fields).values() if isinstance(x, float)]
        # One framework takes a bound as ε, and another as 1 + ε.
        self.hints = [*numbers, *(round(1 + x, 12) for x in numbers)]
        self.not_tried: list[str] = []

    def among(self, candidates: list[Side]) -> Matched:
        topic = self.wanted.outline().topic
        candidates = sorted(candidates, key=lambda side: side.subject.target.topic != topic)
        searches = []
        for search in (each for side in candidates for each in self._searches(side)):
            search.descent.descend(rounds=1)
            if math.isfinite(search.score):
                searches.append(search)
            if search.score < CLOSE and (found := self._confirmed(search)):
                return Matched(match=found, not_tried=self.not_tried)
        nearest = sorted(searches, key=lambda each: round(each.score, 6))[:DEEPENED]
        for search in nearest:
            search.descent.descend()
            search.descent.escape()
            search.descent.descend()
            if search.score < CLOSE and (found := self._confirmed(search)):
                return Matched(match=found, not_tried=self.not_tried)
        best = min(nearest, key=lambda each: round(each.score, 6), default=None)
        return Matched(match=self._nearest(best) if best else None, not_tried=self.not_tried)

    def _searches(self, side: Side) -> Iterator[SettingsSearch]:
        """One for each output of the same kind as the wanted one."""
        for output in side.outline().outputs:
            pair = CrossPair(self.wanted, side, output)
            cases = self._cases(pair, FITTING, {}, self.seed)
            ((old,),) = self.wanted.see_all([(cases[0], [WHOLE])])
            theirs = old.outputs.get(self.wanted.output)
            if theirs is None or not old.read <= cases[0].tensors.keys():
                continue
            start, new = _giving(side, cases[0], output)
            if output not in new.outputs:
                if adapter_failed(new):
                    self.not_tried.append(f"{side.subject.id}: {new.raised}")
                continue
            ours = new.outputs[output]
            if ours.gradients.keys() == theirs.gradients.keys():
                pair.gradients_only = bool(theirs.gradients)
                search = SettingsSearch(pair, start, self.hints)
                search.add(cases)
                if math.isfinite(search.score):
                    yield search

    @staticmethod
    def _cases(
        pair: CrossPair, recipes: tuple[Recipe, ...], settings: Settings, seed: int
    ) -> list[Case]:
        built = [pair.build(replace(r, seed=seed + n), settings) for n, r in enumerate(recipes)]
        return [nudged(case, pair.shared.target.family) for case in built]

    def _fresh(self, pair: CrossPair, settings: Settings, attempt: int) -> list[Case]:
        recipes = (*CONFIRMING, *fixed_recipes(pair.shared))
        return self._cases(pair, recipes, settings, self.seed + 1000 * attempt)

    def _confirmed(self, search: SettingsSearch) -> Match | None:
        """A fresh case that differs joins the pool, which narrows down caps and thresholds."""
        pair = search.pair
        for attempt in range(1, REFITS + 1):
            settings = search.simplest()
            cases = self._fresh(pair, settings, attempt)
            found = _differences(pair, cases)
            ordinary = [each.case for each in found if each.occasion == "ordinary"]
            if not ordinary:
                agreeing = _agreeing(pair, cases, found)
                enough = 2 * agreeing > len(cases)
                return self._match(pair, settings, cases, found, agreeing) if enough else None
            search.add(sorted(ordinary, key=lambda case: case.mask.numel())[:2])
            search.descent.descend()
            if not search.score < CLOSE:
                break
        return None

    def _nearest(self, search: SettingsSearch) -> Match:
        pair, settings = search.pair, search.simplest()
        cases = self._fresh(pair, settings, REFITS + 1)
        match = self._match(pair, settings, cases, _differences(pair, cases), 0)
        theirs, ours = self.identity, pair.new.identify(pair.output, settings, self.seed)[0]
        formulas = [
            f"{name} computes {identity.reference}."
            for name, identity in ((self.wanted.target, theirs), (match.target, ours))
            if identity.reference
        ]
        return replace(match, differences=[*formulas, *match.differences])

    def _match(
        self,
        pair: CrossPair,
        settings: Settings,
        cases: list[Case],
        found: list[Difference],
        agreeing: int,
    ) -> Match:
        compared_gradients = pair.gradients_only
        leads = {each.occasion: each for each in reversed(found)}
        if "ordinary" in leads:
            leads = {"ordinary": leads["ordinary"]}  # it shows on every other occasion too
        sentences = [self._sentence(pair, leads[name]) for name in OCCASIONS if name in leads]
        if pair.before.stepwise != pair.now.stepwise:
            name = pair.shared.id if pair.before.stepwise else self.wanted.target
            sentences.append(f"Micro-batches were not compared: {name} is run on whole batches.")
        pair.gradients_only = False
        if compared_gradients and agreeing:
            in_value = _differences(pair, cases[: len(FITTING)])
            if lead := next((each for each in in_value if each.occasion == "ordinary"), None):
                sentences.append(f"The value differs. {self._sentence(pair, lead)}")
        lead = leads.get("ordinary") or leads.get("split")
        return Match(
            target=pair.shared.id,
            output=pair.output,
            settings=settings,
            confirmed_on=agreeing,
            compared="gradients" if compared_gradients else "values",
            differences=sentences,
            impact=impact(pair, lead) if lead else None,
        )

    def _sentence(self, pair: CrossPair, lead: Difference) -> str:
        small, names = pair.shrunk(lead), (self.wanted.target, pair.shared.id)
        sentence = contrasted(small, *names)
        if lead.occasion != "split":
            return sentence
        verdicts = (
            self.wanted.side.verdicts(self.wanted.own(lead.case), self.wanted.output, "split"),
            pair.new.verdicts(lead.case, pair.output, "split"),
        )
        for name, held in zip(names, verdicts, strict=True):
            if held.get("split") is False:
                sentence += f" {name} does not give the whole batch's numbers when it is split."
        return sentence


def _giving(side: Side, case: Case, output: str) -> tuple[Settings, Observation]:
    """The defaults, or else the first setting that switches the output on."""
    options = side.subject.target.options
    first = side.see(side.trial(case), WHOLE)
    others = () if output in first.outputs else options.items()
    for settings in ({name: value} for name, option in others for value in option.values):
        seen = side.see(side.trial(replace(case, settings=settings)), WHOLE)
        if output in seen.outputs:
            return dict(settings), seen
    return {}, first


def _differences(pair: CrossPair, cases: list[Case]) -> list[Difference]:
    found = pair.differences([Shot(case) for case in cases])
    return [each for each in found if each.occasion != "ordinary" or not pair.is_on_an_edge(each)]


def _agreeing(pair: CrossPair, cases: list[Case], found: list[Difference]) -> int:
    """The cases on which both gave numbers, and the same."""
    differing = {id(each.case) for each in found if each.view == WHOLE}
    shots = [Shot(case, [WHOLE]) for case in cases if id(case) not in differing]
    return sum(bool(old.outputs and new.outputs) for *_, old, new in pair.observations(shots))
