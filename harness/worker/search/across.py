"""The probe that sets a target beside another: an earlier version, or another framework's."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rlparity.causes.cause import Explanation
from rlparity.families.case import Case
from rlparity.model.checks import CHECKS
from rlparity.worker.checks.empty import Empty
from rlparity.worker.checks.finite import Finite
from rlparity.worker.checks.ties import Ties
from rlparity.worker.checks.validation import Validation
from rlparity.worker.probes.probe import Effort, Mismatch, Probe, Verdict, check_of
from rlparity.worker.rule.differ import Compares, Quantity, differ_on_call, off_every_edge
from rlparity.worker.rule.trial import Examiner, Input, Trial
from rlparity.worker.search.table import Whole, examine, probes_for
from rlparity.worker.sides.remote import RemoteSide
from rlparity.worker.sides.side import AdapterError, Observation
from rlparity.worker.targets.subject import Subject


class Across(Probe):
    """Both targets get the variant of `view`, and the same random numbers."""

    check = Whole.check

    other: RemoteSide
    view: Probe
    compares: Compares = "both"

    def calls(self, trial: Trial) -> tuple[Observation, Observation]:
        """Ours, then theirs."""
        if self.view.reads_filler:
            ours, theirs = replace(self, view=Whole()).calls(trial)
            return ours.as_returned(), theirs.as_returned()

        def both() -> tuple[Observation, Observation]:
            ours = observe(trial, self.view)
            return ours, self.other(ours.call)

        return trial.once("across", (self.other, self.view), both)

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        found = off_every_edge(trial, lambda each: self._differs(each, output))
        if found is None:
            return
        (ours, theirs), occasion = self.calls(trial), self._occasion(trial, found)
        exhibits = (self.other.outline.version, theirs), (trial.subject.version, ours)
        mismatch = self.mismatch(trial, output, found, exhibits, occasion.check)
        yield replace(mismatch, occasion=occasion, broken=found.broken)

    def _differs(self, trial: Trial, output: str) -> Quantity | None:
        ours, theirs = self.calls(trial)
        if ours.adapter_failed or theirs.adapter_failed:
            return None
        if found := differ_on_call(trial, output, ours, theirs, self.compares):
            return found
        # Another framework may write to its inputs as it likes. Another version may not start to.
        overwritten = () if self.other.renamed else set(ours.modified) ^ set(theirs.modified)
        is_judged = output == trial.subject.main_output and trial.invalid_setting is None
        return Quantity("input", min(overwritten)) if overwritten and is_judged else None

    def _occasion(self, trial: Trial, found: Quantity) -> type[Probe]:
        if trial.input is Input.INVALID_SETTING:
            return Validation
        if not self.view.everyday:
            return type(self.view)
        if not trial.tokens or (trial.has_empty_row and found.broken):
            return Empty
        if trial.input is Input.EXTREME:
            return Finite
        return Ties if found.tied else type(self.view)

    def rerun(self, trial: Trial, output: str, causes: Explanation = ()) -> list[Verdict]:
        """An exemption is from a check, and never from being compared."""
        return list(self.judge(trial, output, ())) if self.view.can_vary(trial) else []

    def mismatches(self, trial: Trial) -> Iterator[Mismatch]:
        for output in dict.fromkeys([trial.subject.main_output, *self.calls(trial)[0].outputs]):
            yield from (each for each in self.rerun(trial, output) if isinstance(each, Mismatch))

    def reach(self, lead: Mismatch) -> set[str]:
        """What differs on ordinary input differs on any other."""
        return set(CHECKS) - {Validation.check} if lead.occasion is Whole else {lead.check}

    def is_like(self, lead: Mismatch, other: Mismatch) -> bool:
        # A new empty row would make a difference on ordinary input look like a corner case.
        emptied = other.trial().has_empty_row and not lead.trial().has_empty_row
        one, two = ((each.occasion, each.aspect, each.broken) for each in (lead, other))
        return one == two and not emptied

    def plainer(self, case: Case) -> Iterable[Case]:
        return self.view.plainer(case)

    def stored(self) -> str:
        return self.view.stored()


def observe(trial: Trial, view: Probe) -> Observation:
    if view == Whole():
        return trial.base
    if view.reads_filler:
        return trial.base.as_returned()
    call = view.variant(trial.case, trial.transform).call
    return trial.examiner.side(replace(call, seed=trial.case.seed))


def view_of(mismatch: Mismatch) -> Probe:
    assert isinstance(mismatch.probe, Across)
    return mismatch.probe.view


def views(trial: Trial, other: RemoteSide, effort: Effort) -> list[Probe]:
    """The ways of handing the case over that both targets take."""
    probes = [p for p in probes_for(trial, effort) if p.of_the_data or effort is not Effort.SAMPLE]
    shared = (probe for probe in probes if probe.compares_versions(other.outline, trial.subject))
    return [Whole(), *(probe for probe in shared if probe.can_vary(trial))]


def side_by_side(subject: Subject, other: RemoteSide) -> tuple[Examiner, RemoteSide]:
    """The target on the inputs that the other takes too; and the other, ready for its cases."""
    theirs = other.outline
    shared = subject.having(
        domain=theirs.domain.shared_with(subject.domain),
        ranks=theirs.target.ranks and subject.target.ranks,
    )
    unknown = theirs.target.family.by_name.keys() - subject.target.family.by_name.keys()
    examiner = Examiner(shared, other.device)
    examiner.side.forgiving = True
    return examiner, replace(other, unknown=frozenset(unknown))


def checks_held(
    subject: Subject, device: str, case: Case, output: str, probe: Probe | None = None
) -> dict[str, bool]:
    """Whether each check holds on another target's case, of those that give a verdict."""
    tensors = subject.target.family.completed(subject.domain, case.tensors, case.dtype, case.seed)
    trial = Trial(Examiner(subject, device), replace(case, tensors=tensors))
    try:
        verdicts = examine(trial, Effort.SAMPLE, only=output)
        found = probe.rerun(trial, output) if probe else list(verdicts)
    except AdapterError:
        return {}
    failed = {each.check for each in found if isinstance(each, Mismatch) and not each.probe.aside}
    return {check: check not in failed for check in map(check_of, found)}
