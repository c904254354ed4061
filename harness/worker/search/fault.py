"""A fault: the mismatches that have one cause, the settings that it needs and its smallest case."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from rlparity.causes.cause import Explanation
from rlparity.families.case import Case
from rlparity.model.checks import CHECKS, table_order
from rlparity.model.witness import Settings
from rlparity.worker.cases.schedule import RICH, fixed_recipes
from rlparity.worker.cases.shrink import shrink
from rlparity.worker.probes.law import Law
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.rule.trial import Trial
from rlparity.worker.sides.prediction import UNDEFINED


def fewest(
    settings: Settings, suffice: Callable[[Settings], object], kept: Collection[str] = ()
) -> Settings:
    for name in [name for name in settings if name not in kept]:
        fewer = {k: v for k, v in settings.items() if k != name}
        if suffice(fewer):
            settings = fewer
    return settings


def is_hurried(mismatch: Mismatch) -> bool:
    """Each try of a step is slow. A run's answer is waited for, and a metric is only a note."""
    trial = mismatch.trial()
    return trial.is_step and bool(trial.subject.run or trial.subject.is_metric(mismatch.output))


def _halved(settings: Settings, suffice: Callable[[Settings], object]) -> Settings:
    items, middle = list(settings.items()), len(settings) // 2
    halves = [dict(items[:middle]), dict(items[middle:])] if middle else []
    half = next(filter(suffice, halves), None)
    return settings if half is None else _halved(half, suffice)


@dataclass
class Fault:
    lead: Mismatch
    unexplained_by: Sequence[Explanation] = ((),)
    """It shows with each of these allowed for."""
    allowed: Explanation = ()
    """The causes of the earlier fault that it comes on top of."""
    allowed_for: list[str] = field(default_factory=list)
    causes: Explanation = ()
    """Those allowed for and then its own; empty if there is no diagnosis."""
    companion: Explanation = ()
    """A second cause that was found with this one, and is a fault of its own."""
    settings: Settings = field(default_factory=dict)
    reach: set[str] = field(default_factory=set)
    """The checks that it is taken to fail where no cause says."""
    members: list[Mismatch] = field(default_factory=list)
    on_own_batch: bool = False
    """It shows on a saved batch, and so under the user's settings."""
    alone: "Fault | None" = None
    """The same, of the target with another fault patched, where the two act together."""
    id: str = ""

    @property
    def checks(self) -> list[str]:
        return sorted({member.check for member in self.members}, key=table_order)

    def narrow(self, pending: Sequence[Mismatch]) -> None:
        """Finds the settings that it needs, and the checks that it fails under those alone."""
        lead, trial = self.lead, self.lead.trial()

        def suffice(settings: Settings) -> bool:
            return self.shown(lead, trial.under(settings | lead.kept)) is not None

        start = lead.settings
        if trial.is_step and trial.subject.run:  # It has many settings, and each try takes a step.
            start = ({} if suffice({}) else _halved(start, suffice)) | lead.kept
        self.settings = fewest(start, lambda s: self.shown(lead, trial.under(s)), lead.kept)
        alike = [m for m in pending if m.numeric and m.output == lead.output]
        alike = [m for m in alike if m.settings in (lead.settings, self.settings)]
        self.reach = {c for m in (lead, *(alike if lead.numeric else ())) for c in m.probe.reach(m)}

    def under_fewer_settings(self) -> Iterator[Mismatch]:
        """A setting may be needed only on the lead's case, or only beside one that was dropped."""
        lead, trial = self.lead, self.lead.trial()
        for name in (name for name in self.settings if name not in lead.kept):
            fewer = {k: value for k, value in self.settings.items() if k != name}
            own = self.shown(lead, trial.under(fewer)) if self.settings != lead.settings else None
            # The defaults have met every recipe.
            others = self.on_rich_recipes(fewer) if fewer else ()
            yield from (m for m in chain([own], others) if m and m.severity == lead.severity)

    def on_rich_recipes(self, settings: Settings) -> Iterator[Mismatch]:
        """A step takes fewer, since each costs a training step."""
        return self.on_first_recipes(2 if self.lead.trial().is_step else RICH, settings)

    def on_first_recipes(self, count: int, settings: Settings) -> Iterator[Mismatch]:
        """Where it shows under these settings, among so many of the fixed recipes."""
        examiner = self.lead.trial().examiner
        trials = (examiner.kept_trial(r, settings) for r in fixed_recipes(examiner.subject)[:count])
        return filter(None, (self.shown(self.lead, each) for each in trials))

    def accounts_for(self, other: Mismatch) -> bool:
        """With no cause to tell faults apart, what fails alike under the same settings is one."""
        lead = self.lead
        if (other.output, other.probe.aside) != (lead.output, lead.probe.aside):
            return False
        if (other.kept, other.symptom) != (lead.kept, lead.symptom):
            return False
        if lead.check in CHECKS[other.check].follows:
            is_alike = other.settings.keys() == self.settings.keys()
            return is_alike or (bool(self.causes) and other.goes_with(self.causes))
        if self.causes:
            return (other.numeric or other.probe.explainable) and other.goes_with(self.causes)
        return (
            other.has_settings(self.settings)
            and other.check in self.reach
            and (other.numeric or not lead.numeric)
            and (lead.broken == "ours" or other.broken != "ours")
        )

    def take(self, pending: Iterable[Mismatch]) -> list[Mismatch]:
        """Adds those that are its own to its members, and returns what is left to explain."""
        left = []
        for each in pending:
            if self.accounts_for(each):
                self.members.append(each)
                continue
            left.append(each)
            if self._shares(each):
                self.members.append(each)
        return left

    def would_take(self, pending: Iterable[Mismatch]) -> tuple[list[Mismatch], list[Mismatch]]:
        """Those that are its own, and those left to explain. Its members stay as they are."""
        copy = replace(self, members=[])
        left = copy.take(pending)
        return copy.members, left

    def _shares(self, other: Mismatch) -> bool:
        """Whether it takes this fault and its companion together to explain a mismatch."""
        return (
            bool(self.companion)
            and (other.numeric or other.probe.explainable)
            and other.output == self.lead.output
            and other.goes_with(self.causes + self.companion)
            and not other.goes_with(self.allowed + self.companion)
        )

    def shown(self, like: Mismatch, trial: Trial) -> Mismatch | None:
        """Such a mismatch on another trial, if no other fault explains it."""
        if self.alone and not self.alone.shown(like, self.alone.on_its_side(trial)):
            return None
        others = {*self.unexplained_by, self.allowed + self.companion} - {self.allowed}
        try:
            if all(like.again(trial, causes) for causes in others):
                return like.again(trial, self.allowed)
        except UNDEFINED:
            pass
        return None

    def on_its_side(self, trial: Trial) -> Trial:
        examiner = self.lead.trial().examiner
        return trial if trial.examiner is examiner else Trial(examiner, trial.case)

    def explains(self, mismatch: Mismatch) -> bool:
        return bool(self.causes) and mismatch.goes_with(self.causes + self.companion)

    def shrunk(self, start: Mismatch) -> Mismatch:
        """The mismatch on the smallest case on which it is as grave, and still this fault's."""
        first, stays_explained = start.trial(), self.explains(start)
        best = start

        def fails(case: Case) -> bool:
            nonlocal best
            found = self.shown(start, Trial(first.examiner, case))
            if found is None or found.severity != start.severity:
                return False
            if stays_explained and not self.explains(found):
                return False
            if found.trial().is_step and self._hangs_on_rounding(found):
                return False
            best = found
            return True

        case = replace(first.case, settings=self.settings)
        if not fails(case):
            case = first.case
        if not is_hurried(start):
            shrink(case, first.transform, fails, start.probe.plainer)
        if again := best if best.exhibits else start.again(first):
            return again
        raise RuntimeError(f"case {start.number} failed {start.check} once, and not when run again")

    def _hangs_on_rounding(self, found: Mismatch) -> bool:
        """On an edge or a tie, another machine may give other numbers and lapse an acceptance."""
        trial, probe = found.trial(), found.probe
        variant = probe.observe(trial)[0] if isinstance(probe, Law) else None
        try:
            predicted = trial.predicted(found.output, self.causes, variant)
        except UNDEFINED:
            return False
        return predicted is not None and trial.ruler.is_on_an_edge(predicted)

    def shows_under(self, own: Sequence[Settings], witness: Mismatch) -> bool:
        """Whether it shows under the settings of any of the user's runs."""
        if self.on_own_batch or any(each.settings in own for each in self.members):
            return True
        found = (self.shown(witness, witness.trial().under(each | witness.kept)) for each in own)
        return any(each and (not self.causes or self.explains(each)) for each in found)
