"""The search of `check`: every check on every case, and a known cause for each fault."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice

from rlparity.causes import restore_causes
from rlparity.causes.cause import Explanation
from rlparity.model.checks import SEVERITIES, table_order
from rlparity.model.findings import stable_id
from rlparity.model.requests import EarlierFault, Plan
from rlparity.steps.dealing import may_be_more
from rlparity.worker.checks.runs import on_two_tokens
from rlparity.worker.diagnosis.diagnose import LEAST_VOTES, diagnose
from rlparity.worker.diagnosis.fitting_cases import FittingCases
from rlparity.worker.diagnosis.guises import earlier_fault_behind
from rlparity.worker.probes.joint import JointLaws
from rlparity.worker.probes.probe import Effort, Mismatch, Verdict
from rlparity.worker.rule.trial import Examiner, Input, Trial
from rlparity.worker.search.collect import Search
from rlparity.worker.search.fault import Fault, is_hurried
from rlparity.worker.search.table import examine
from rlparity.worker.sides.prediction import UNDEFINED
from rlparity.worker.sides.side import Observation

MOST_DIAGNOSES = 5
"""Of one output."""
MOST_FOR_A_SIBLING = 100
"""Of the cases on which another output's cause is tried. Those with fewest settings come first."""


class CheckSearch(Search[Fault]):
    def __init__(self, examiner: Examiner, plan: Plan) -> None:
        subject = examiner.subject
        super().__init__(examiner, plan, subject.overrides(plan.profile or {}), subject)
        examiner.side.note = self.declines.note
        self.joint: JointLaws | None = JointLaws()
        self.ran = False
        """On an ordinary case of several rows."""
        self.ran_on_others = 0
        self.first_misfit: Observation | None = None
        self._diagnoses: Counter[str] = Counter()
        self._of_a_sibling: dict[str, Explanation] = {}

    def group(self, mismatches: Iterable[Mismatch]) -> None:
        """A second fault may spoil most cases of one output, while another shows the first."""
        before = len(self.faults)
        super().group(mismatches)
        for fault in [each for each in self.faults[before:] if not (each.causes or each.allowed)]:
            if fault.lead.numeric and (causes := self._shared_with_a_sibling(fault)):
                self.faults = [each for each in self.faults if each is not fault]
                self._of_a_sibling[fault.lead.output] = causes
                super().group(fault.members)

    def _shared_with_a_sibling(self, fault: Fault) -> Explanation | None:
        """The cause of another output's fault, if it wholly explains several cases of this one."""
        by_case = defaultdict(list)
        for each in fault.members:
            by_case[each.number].append(each)
        cases = list(by_case.values())[:MOST_FOR_A_SIBLING]
        siblings = (
            other.causes
            for other in self.faults
            if other.lead.output != fault.lead.output and other.settings == fault.settings
        )
        for causes in (each for each in dict.fromkeys(siblings) if len(each) == 1):
            explained = (case for case in cases if all(m.goes_with(causes) for m in case))
            if len(list(islice(explained, LEAST_VOTES))) == LEAST_VOTES:
                return causes
        return None

    def examine(self, trial: Trial, thorough: bool) -> Iterator[Verdict]:
        joint = self.joint if trial.case.origin is None else None
        yield from examine(trial, Effort.THOROUGH if thorough else Effort.SAMPLE, joint)
        # With one row, a result of the wrong shape can pass for the right one.
        telling = len(trial.case.mask) > 1 or self.subject.domain.max_rows == 1
        if telling and trial.input is Input.ORDINARY and not trial.base.declined:
            self.ran |= trial.misfit is None
            self.first_misfit = self.first_misfit or trial.misfit
        elif not trial.base.declined:
            self.ran_on_others += trial.base.raised is None

    def keeps(self, mismatch: Mismatch) -> bool:
        return self.is_among_the_first(1, mismatch.kind, mismatch.number)

    def priority(self, mismatch: Mismatch) -> tuple[int, ...]:
        """The gravest first, and of those the one that needs the fewest settings."""
        severity, settings = SEVERITIES.index(mismatch.severity), len(mismatch.settings)
        return severity, settings, table_order(mismatch.check), mismatch.number

    def _earlier(self, mismatch: Mismatch) -> EarlierFault | None:
        """The one on whose witness it is."""
        first = self.plan.run_first
        return first[mismatch.number - 1] if 0 < mismatch.number <= len(first) else None

    def _diagnosed_before(self, lead: Mismatch) -> list[Fault]:
        diagnosed = (fault for fault in self.faults if fault.causes)
        return [fault for fault in diagnosed if lead.numeric and fault.lead.output == lead.output]

    def open(self, lead: Mismatch) -> Fault | None:
        diagnosed = self._diagnosed_before(lead)
        for fault in diagnosed:
            # It fails this check anyway, and here nothing predicts by how much.
            fails = lead.check in fault.checks and fault.settings.keys() <= lead.settings.keys()
            if fails and _is_beyond_prediction(lead, fault.causes):
                fault.members.append(lead)
                return None
        if graver := on_two_tokens(lead):
            return Fault(graver, members=[graver])
        return Fault(lead, unexplained_by=[(), *(fault.causes for fault in diagnosed)])

    def explain(self, fault: Fault, pending: list[Mismatch]) -> list[Mismatch]:
        if plainer := self._plainer_lead(fault):
            return [plainer, *pending]
        lead, diagnosed = fault.lead, self._diagnosed_before(fault.lead)
        for earlier in (f for f in diagnosed if f.settings.keys() <= fault.settings.keys()):
            fault.allowed_for.append(earlier.id)
            if any(lead.has_settings(member.settings) for member in earlier.members):
                fault.allowed = earlier.causes
        fault, left = self._with_a_cause(fault, pending) or (fault, fault.take(pending))
        if behind := earlier_fault_behind(fault, self.faults):
            same, its_own = behind
            same.members += its_own
            left += [each for each in fault.members if each not in its_own]
        elif not any(_refines(fault, earlier) for earlier in diagnosed):
            self._record(fault)
        return left

    def _plainer_lead(self, fault: Fault) -> Mismatch | None:
        """With fewer settings. An accepted fault keeps its own, since its id is made of them."""
        lead = fault.lead
        if self._earlier(lead) or is_hurried(lead):
            return None
        if not self.is_among_the_first(1, "lead", lead.kind, lead.number, repr(lead.settings)):
            return None
        plainer = fault.under_fewer_settings()
        return next((m for m in plainer if not any(f.accounts_for(m) for f in self.faults)), None)

    def _with_a_cause(
        self, fault: Fault, pending: list[Mismatch]
    ) -> tuple[Fault, list[Mismatch]] | None:
        output = fault.lead.output
        # Past the limit an accepted cause is still tried, or any new fault would lapse it.
        is_accepted = self.plan.known_causes(output) and self._earlier(fault.lead)
        if not fault.lead.numeric or (
            self._diagnoses[output] >= MOST_DIAGNOSES and not is_accepted
        ):
            return None
        if self._is_too_slow_to_diagnose(fault.lead):
            return None
        self._diagnoses[output] += 1
        of_output = [each for each in pending if each.output == output]
        for allowed, found in self._explanations(fault, of_output):
            if allowed + found[:1] in fault.unexplained_by:
                continue
            # So that a fault which breaks a law keeps its id when a second fault joins it.
            law = next((each for each in of_output if each.probe.telling), None)
            if found[1:] and law is not None and law.goes_with(allowed + found[1:]):
                found = found[::-1]
            # Of a pair, the first is this fault and the second is found again with it allowed for.
            causes, companion = allowed + found[:1], found[1:]
            tried = replace(fault, allowed=allowed, causes=causes, companion=companion, members=[])
            left = tried.take(pending)
            if tried.members and tried.members[0].numeric:
                if tried.members[0] is not fault.lead:
                    fault.lead = tried.members[0]
                    fault.narrow(pending)
                return replace(tried, lead=fault.lead, settings=fault.settings), left
        return None

    def _is_too_slow_to_diagnose(self, lead: Mismatch) -> bool:
        """With no reference, each prediction takes steps. A run's functions give the cause."""
        is_accepted = self.plan.known_causes(lead.output)
        has_none = self.subject.reference(lead.output, lead.settings) is None
        return is_hurried(lead) and has_none and not is_accepted

    def _explanations(
        self, fault: Fault, pending: list[Mismatch]
    ) -> Iterator[tuple[Explanation, Explanation]]:
        """Each with the causes that it allows for."""
        to_fit = cache(partial(self._cases_to_fit, fault, pending))
        for allowed in dict.fromkeys([fault.allowed, ()]):
            if shared := self._of_a_sibling.pop(fault.lead.output, None):
                yield allowed, shared
                continue
            for cases in to_fit():
                if found := self._fitted(cases, allowed):
                    yield allowed, found

    def _cases_to_fit(self, fault: Fault, pending: list[Mismatch]) -> list[FittingCases]:
        """The fixed cases go first by themselves: a seed may draw mostly a second fault's."""
        lead = fault.lead
        alike = [each for each in pending if each.numeric and each.settings == lead.settings]
        # Any other stored witness is that of another fault.
        alike = [m for m in alike if m.number == lead.number or not self._earlier(m)]
        whole = FittingCases.of(lead, alike)
        fixed = FittingCases.of(lead, [each for each in alike if not self.is_drawn(each.number)])
        if whole.failing and not fixed.failing:
            fixed = replace(whole, failing=tuple(fault.on_rich_recipes(lead.settings)))
        return [each for each in dict.fromkeys([fixed, whole]) if each.failing]

    def _fitted(self, cases: FittingCases, allowed: Explanation) -> Explanation | None:
        lead, earlier = cases.lead, self._earlier(cases.lead)
        accepted = map(restore_causes, self.plan.known_causes(lead.output))
        known = [causes[len(allowed) :] for causes in accepted if causes[:-1] == allowed]
        sound = [each for each in known if all(cause.stored().is_plausible for cause in each)]
        own = restore_causes(earlier.causes) if earlier else ()
        witnessed = [c for c in known if allowed + c == own and lead.goes_with(own)]
        fresh = cache(partial(cases.fresh, allowed))
        among = partial(diagnose, cases.evidence(allowed), fresh, witnessed=witnessed)
        if self._diagnoses[lead.output] > MOST_DIAGNOSES:
            return among(known, "known")
        found = among(sound, "pairs" if lead.severity == "wrong" else "singles")
        return found or (among(known, "singles") if sound != known else None)

    def _record(self, fault: Fault) -> None:
        lead, recorded = fault.lead, {each.id: each for each in self.faults}

        def name(allowed_for: list[str]) -> str:
            return stable_id(
                self.subject.id, lead.output, fault.checks[0], fault.settings, allowed_for
            )

        # A departure from the paper is judged with the declared convention allowed for.
        fault.id = name(["convention"] if lead.probe.aside else fault.allowed_for)
        while fault.id in recorded and _is_another(fault, recorded[fault.id]):
            fault.allowed_for = [*fault.allowed_for, fault.id]
            fault.id = name(fault.allowed_for)
        if fault.id in recorded:
            recorded[fault.id].members += fault.members
        else:
            self.faults.append(fault)


def _is_beyond_prediction(lead: Mismatch, causes: Explanation) -> bool:
    """The causes need a reference that the case lacks, or give more than its dtype holds.

    Or they weigh micro-batches, and so many rows look alike that these cannot be told.
    """
    trial = lead.trial()
    reference = trial.subject.reference(lead.output, lead.settings)
    unclear = (replace(s.call, split=s.ran_as) for _, s in lead.exhibits if may_be_more(s.or_as))
    if any(cause.parts(call, reference) for call in unclear for cause in causes):
        return True
    if reference is None:
        return causes[-1].needs_reference
    try:
        return not trial.representable(lead.output, causes)
    except UNDEFINED:
        return False


def _is_another(fault: Fault, earlier: Fault) -> bool:
    return bool(fault.causes) or fault.lead.symptom != earlier.lead.symptom


def _refines(fault: Fault, earlier: Fault) -> bool:
    """Variants of a cause may agree under one setting and part under the next: they are merged."""
    kinds = [list(map(type, each.causes)) for each in (fault, earlier)]
    if len(fault.causes) != 1 or fault.companion or kinds[0] != kinds[1]:
        return False
    if not all(member.goes_with(fault.causes) for member in earlier.members):
        return False
    earlier.causes = fault.causes
    earlier.members += fault.members
    return True
