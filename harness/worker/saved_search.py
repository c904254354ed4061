"""Checking a target on a saved batch: the faults that only it shows, and the size of each fault.

Diagnosis tries hundreds of causes, so it only ever sees what a failure has been shrunk to.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch

from rlparity.causes.cause import Explanation
from rlparity.model.findings import Impact
from rlparity.model.recipe import ORDINARY_LOG_RATIO
from rlparity.model.witness import Settings
from rlparity.worker.case import Case
from rlparity.worker.diagnosis.fit import UNDEFINED
from rlparity.worker.laws import can_split, in_parts
from rlparity.worker.observe import Measurement
from rlparity.worker.pairs.impact import summed_up
from rlparity.worker.probes import examine, failure_of, judge
from rlparity.worker.saved import SavedBatch, Unfit, batch_trial, fields_needed, shrunk
from rlparity.worker.schedule import fixed_recipes
from rlparity.worker.sighting import Sighting
from rlparity.worker.triage import Fault, is_numeric
from rlparity.worker.trial import Examiner, Trial
from rlparity.worker.witness import restore_case, store_case

LARGEST_WITNESS = 2**16
_NOT_OF_THE_DATA = ("validation", "detach")


class TooLargeToShow(Exception):
    """A failure that needs more of a batch than a witness can hold."""


class SavedSearch:
    def __init__(self, examiner: Examiner, batch: SavedBatch, profile: Settings | None) -> None:
        self.examiner, self.subject, self.batch = examiner, examiner.subject, batch
        self.own = self.subject.overrides(profile or {})
        self.judged: set[str] = set()
        self._latest: tuple[Settings, list[Trial]] | None = None

    def new_sightings(self, faults: Sequence[Fault], number: int) -> list[Sighting]:
        """The failures for which no known fault accounts, each shrunk. Raises Unfit."""
        failures: dict[tuple[str, str, str], tuple[Case, str]] = {}
        for whole in self._trials(self.own):
            for trial, probe, output, verdict in examine(whole, thorough=False):
                check = verdict if isinstance(verdict, str) else verdict.check
                self.judged.add(check)
                key = output, check, "paper" if probe == "paper" else ""
                if not (isinstance(verdict, str) or key in failures):
                    known = [fault for fault in faults if fault.lead.output == output]
                    if not any(_accounts_for(each, trial, probe, check) for each in known):
                        failures[key] = trial.case, probe
                del trial, verdict  # Their tensors are as large as the batch.
        del whole
        self._latest = None
        found = [
            self._sighting(case, probe, output, check, faults, number)
            for (output, check, _), (case, probe) in failures.items()
        ]
        return [sighting for sighting in found if sighting is not None]

    def _trials(self, settings: Settings) -> list[Trial]:
        """The batch as it is; then, if a few tokens keep the rest from being judged, moved."""
        if self._latest is None or self._latest[0] != settings:
            self._latest = None
            names = fields_needed(self.examiner, settings)
            case = self.batch.case(self.subject, names, settings, self.examiner.dtype)
            if "rewards" in names and "group" in self.subject.target.family.by_name.keys() - names:
                case = case.having(group=torch.arange(len(case.mask)))  # Unread: no row is tied.
            trial = batch_trial(self.examiner, case)
            moved = _judgeable(trial, self._outputs_that_jump(settings))
            others = [] if moved is None else [batch_trial(self.examiner, moved)]
            self._latest = settings, [trial, *others]
        return self._latest[1]

    def _outputs_that_jump(self, settings: Settings) -> list[str]:
        small = self.examiner.kept_trial(fixed_recipes(self.subject)[0], settings)
        predictions = {output: small.predicted(output) for output in self.subject.target.claims}
        return [output for output, p in predictions.items() if p and p.jump_distance < math.inf]

    def _sighting(
        self, case: Case, probe: str, output: str, check: str, faults: Sequence[Fault], number: int
    ) -> Sighting | None:
        known = [f.causes for f in faults if f.causes and f.lead.output == output]

        def fails(each: Case) -> bool:
            trial = batch_trial(self.examiner, each)
            # One token alone may make a failure milder than it is on the batch.
            return trial.tokens >= least and _fails(trial, probe, output, check, [(), *known])

        least = min(int(case.mask.sum()), 2) if check == "runs" else 0
        small = shrunk(case, self.subject, fails, probe)[0]
        if small.mask.numel() > LARGEST_WITNESS:
            rows, width = small.mask.shape
            raise TooLargeToShow(
                f"{output} fails {check} on {self.batch.name}, but on nothing smaller than "
                f"{rows}×{width} of it, and a witness holds at most {LARGEST_WITNESS:,} slots"
            )
        # Diagnosis needs every field. Those drawn here are read by neither target nor reference.
        trial = Trial(self.examiner, restore_case(self.subject, store_case(small)))
        failure = failure_of(check, trial, probe, output)
        if failure is None:
            raise RuntimeError(f"{self.batch.name} failed {check} once, and not when run again")
        return Sighting(
            number=number,
            probe=probe,
            output=output,
            check=check,
            severity=failure.weighs(self.subject.is_metric(output)),
            settings=small.settings,
            recipe=None,
            trial=lambda: trial,
            failure=failure,
        )

    def impacts(self, faults: Sequence[Fault]) -> dict[str, Impact]:
        """By id. Under the user's own settings, with those that the fault needs."""
        ordered = sorted(faults, key=lambda fault: repr(self._settings_for(fault)))
        found = {f.id: self._impact(f) for f in ordered if f.lead.check not in _NOT_OF_THE_DATA}
        self._latest = None
        return {id: impact for id, impact in found.items() if impact is not None}

    def _settings_for(self, fault: Fault) -> Settings:
        return self.subject.overrides(self.own | fault.settings)

    def _impact(self, fault: Fault) -> Impact | None:
        try:
            trials = self._trials(self._settings_for(fault))
        except Unfit:
            return None
        if fault.lead.check == "poison" and not _is_finite(trials[0].case):
            return None  # What such filler does is a finding of `value`.
        unmeasured = Impact(
            on=self.batch.name,
            value_before=None,
            value_after=None,
            gradient_norm_ratio=None,
            gradient_cosine=None,
        )
        impact = self._size(fault, trials[0]) or unmeasured
        seen = {s.check: s.probe for s in fault.sightings[::-1]}
        for trial in trials:
            for check in fault.checks:
                fails = partial(_fails_by, fault, seen[check], check)
                if fails(trial):
                    rows, tokens = self._place(fault, trial, seen[check], check, fails)
                    return replace(impact, shows=True, rows=rows, tokens=tokens)
        return replace(impact, shows=False)

    def _place(
        self, fault: Fault, whole: Trial, probe: str, check: str, fails: Callable[[Trial], bool]
    ) -> tuple[list[int], list[list[int]]]:
        def is_explained(trial: Trial) -> bool:
            return not _fails(trial, probe, fault.lead.output, check, [fault.causes])

        stays_explained = bool(fault.causes) and is_explained(whole)

        def still_fails(case: Case) -> bool:
            trial = batch_trial(self.examiner, case)
            return fails(trial) and (not stays_explained or is_explained(trial))

        return shrunk(whole.case, self.subject, still_fails, probe)[1:]

    def _size(self, fault: Fault, trial: Trial) -> Impact | None:
        output, on = fault.lead.output, self.batch.name
        seen: Measurement | None = trial.base.outputs.get(output)
        if seen is None or not (is_numeric(fault.lead) or fault.lead.probe == "paper"):
            return None
        expected: Measurement | None
        if fault.lead.probe == "paper":
            claim = self.subject.target.claims[output]
            paper = self.subject.resolve(claim.paper, trial.case.settings)
            paper = paper and self.examiner.settled(paper, output, trial.case)
            expected = trial.predicted_by(paper, output)
        elif fault.lead.check in ("value", "gradient"):
            expected = trial.predicted(output, fault.allowed)
            on += ", with the earlier finding allowed for" * bool(fault.allowed)
        elif "split" in fault.checks and can_split(trial):
            variant, observation = in_parts(trial)
            expected, seen = seen, observation.outputs.get(output)
            on += f", whole and then {variant.label}"
        else:
            sighting = fault.lead
            failure = failure_of(sighting.check, trial, sighting.probe, output, fault.allowed)
            if failure is None or failure.variant is None:
                return None
            expected, seen = seen, failure.exhibits[-1][1].outputs.get(output)
            seen = seen and failure.variant.restored(seen, trial.family)
            on += f", as saved and then {failure.variant.label}"
        if expected is None or seen is None:
            return None
        if expected.value.dim() and seen.value.dim():
            values = trial.ruler.aligned(expected.value, seen.value)
            expected = Measurement(values[0], expected.gradients)
            seen = Measurement(values[1], seen.gradients)
        return summed_up(on, [(expected, seen)])


def _is_finite(case: Case) -> bool:
    return all(bool(tensor.isfinite().all()) for tensor in case.tensors.values())


def _fails(
    trial: Trial, probe: str, output: str, check: str, despite: Sequence[Explanation]
) -> bool:
    try:
        return all(failure_of(check, trial, probe, output, causes) for causes in despite)
    except UNDEFINED:
        return False


def _fails_by(fault: Fault, probe: str, check: str, trial: Trial) -> bool:
    despite = list(dict.fromkeys([*fault.unexplained_by, fault.allowed]))
    return _fails(trial, probe, fault.lead.output, check, despite)


def _accounts_for(fault: Fault, trial: Trial, probe: str, check: str) -> bool:
    if (probe == "paper") != (fault.lead.probe == "paper"):
        return False
    if fault.causes:
        try:
            return check in judge(trial, probe, fault.lead.output, fault.causes + fault.companion)
        except UNDEFINED:
            return False
    alike = {"value", "gradient"} if probe == "reference" else {check}
    settings = trial.case.settings.items()
    return not alike.isdisjoint(fault.checks) and fault.settings.items() <= settings


def _judgeable(trial: Trial, jumping: list[str]) -> Case | None:
    """One extreme log-ratio, or one token on a jump, would excuse the whole batch's value."""
    case = trial.case
    if trial.extreme:
        anchors, most = {}, ORDINARY_LOG_RATIO - 1
        for spec in (spec for spec in trial.family.fields if spec.ratio_to):
            logp, anchor = case.tensors[str(spec.ratio_to)], case.tensors[spec.name]
            anchors[spec.name] = anchor.clamp(logp - most, logp + most).where(case.mask, anchor)
        return case.having(**anchors)
    band = trial.ruler.precision.edge_band
    near = [
        predicted.kink_distance <= band
        for predicted in map(trial.predicted, jumping)
        if predicted and predicted.kink_distance is not None and predicted.jump_distance <= band
    ]
    if not near or "logp" not in case.tensors:
        return None
    logp = case.tensors["logp"]
    return case.having(logp=torch.where(torch.stack(near).any(0), logp - min(100 * band, 1), logp))
