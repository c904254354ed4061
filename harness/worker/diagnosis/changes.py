"""The search of `upgrade`: every case through both versions, and one change for each cause."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from rlparity.api import Option
from rlparity.model.checks import CHECKS, table_order
from rlparity.model.findings import ChangeKind, stable_id
from rlparity.model.requests import Plan
from rlparity.model.witness import Settings
from rlparity.worker.checks.empty import Empty
from rlparity.worker.checks.value import AgainstReference
from rlparity.worker.diagnosis.restore import restoring_settings
from rlparity.worker.probes.probe import Effort, Mismatch, Probe, Verdict
from rlparity.worker.rule.trial import Trial
from rlparity.worker.search.across import Across, checks_held, side_by_side, view_of, views
from rlparity.worker.search.batches import fields_needed
from rlparity.worker.search.collect import Search
from rlparity.worker.search.fault import Fault
from rlparity.worker.search.table import Whole
from rlparity.worker.sides.remote import RemoteSide
from rlparity.worker.targets.subject import Subject

MOST_CHANGES = 40
KEPT_ALIKE = 5
"""Mismatches of one kind under the same settings. Explaining each costs calls."""


@dataclass(kw_only=True)
class VersionFault(Fault):
    """Whatever it is that makes two versions differ. It may well be a fix."""

    results: set[str]
    """The outputs that are not only logged, in either version."""
    smallest: Mismatch
    kind: ChangeKind = "changed"
    turned: list[str] = field(default_factory=list)
    """The checks that it mends or breaks."""
    restored_by: Settings | None = None
    logged: set[str] = field(default_factory=set)
    """Metrics that move with it."""

    def take(self, pending: Iterable[Mismatch]) -> list[Mismatch]:
        left = []
        for each in pending:
            if self.accounts_for(each):
                self.members.append(each)
                left += self._left_once_restored(each)
            elif each.output in self.results:
                left.append(each)
            elif self.accounts_for(replace(each, output=self.lead.output)):
                self.logged.add(each.output)
            else:
                left.append(each)
        return left

    def _left_once_restored(self, member: Mismatch) -> list[Mismatch]:
        """What still differs with the restoring settings has another cause."""
        if not self.restored_by:
            return []
        trial = member.trial().under(member.settings | self.restored_by)
        return [
            replace(each, number=member.number, kept=member.kept | self.restored_by)
            for each in member.probe.rerun(trial, member.output)
            if isinstance(each, Mismatch)
        ]


class VersionSearch(Search[VersionFault]):
    def __init__(self, subject: Subject, old: RemoteSide, plan: Plan) -> None:
        examiner, self.old = side_by_side(subject, old)
        self.before, self.now = before, now = self.old.outline, subject
        both = before.defaults, now.defaults
        # The user's settings go to both versions, even where they are one version's default.
        own = {k: v for k, v in (plan.profile or {}).items() if any(d.get(k, v) != v for d in both)}
        varied = examiner.subject.having(options=_shared_options(before, now))
        super().__init__(examiner, plan, own, varied)
        self.old_defaults = {k: v for k, v in both[0].items() if both[1].get(k, v) != v}
        self.results = {*before.results, *now.results}
        self.outputs: tuple[dict[str, None], dict[str, None]] = {}, {}
        """Those that the old and the new version gave, on calls that both survived."""
        self.both_raised: str | None = None
        self.adapter_failed: str | None = None

    def examine(self, trial: Trial, thorough: bool) -> Iterator[Verdict]:
        for view in views(trial, self.old, Effort.EVERY if thorough else Effort.SAMPLE):
            probe = Across(self.old, view)
            new, old = probe.calls(trial)
            self.declines.note(new.call.settings, new.declined or old.declined)
            if failed := next((each for each in (old, new) if each.adapter_failed), None):
                self.adapter_failed = self.adapter_failed or failed.raised
            elif old.declined or new.declined:
                continue
            elif old.raised is None and new.raised is None:
                self.outputs[0].update(dict.fromkeys(old.outputs))
                self.outputs[1].update(dict.fromkeys(new.outputs))
            elif old.raised is not None:
                self.both_raised = self.both_raised or new.raised
            yield from probe.mismatches(trial)

    def fields_needed(self, settings: Settings) -> set[str]:
        return super().fields_needed(settings) | self.old.run(
            fields_needed, self.old.device, settings
        )

    def keeps(self, mismatch: Mismatch) -> bool:
        given = repr(mismatch.settings), mismatch.trial().has_padding
        return self.is_among_the_first(KEPT_ALIKE, mismatch.kind, given)

    def priority(self, mismatch: Mismatch) -> tuple[int, ...]:
        """Losses before metrics, ordinary input first, and then the fewest settings."""
        metric, settings = mismatch.output not in self.results, len(mismatch.settings)
        return metric, table_order(mismatch.check), settings, not mismatch.broken, mismatch.number

    def open(self, lead: Mismatch) -> VersionFault | None:
        if len({fault.id for fault in self.faults}) >= MOST_CHANGES:
            self.gaps[f"differences beyond the first {MOST_CHANGES} were not explained"] = None
        elif again := lead.again(lead.trial().under(lead.settings)):
            return VersionFault(again, results=self.results, smallest=again)
        else:
            self.gaps[f"{lead.output} differed on a case, and not when that was run again"] = None
        return None

    def explain(self, fault: VersionFault, pending: list[Mismatch]) -> list[Mismatch]:
        lead = fault.lead
        lead = fault.lead = fault.shown(lead, lead.trial().under(fault.settings)) or lead
        fault.smallest = fault.shrunk(lead)
        fault.kind, fault.turned = self._kind(fault.smallest, lead)
        in_numbers = lead.aspect != "input" and lead.trial().invalid_setting is None
        if lead.output in self.results and in_numbers:
            fault.restored_by = restoring_settings(
                lead, self.old, self.old_defaults, self.plan.seed
            )
        occasion = "ordinary" if lead.occasion is Whole else lead.occasion.name
        identity = [occasion, *lead.kept]
        fault.id = stable_id(self.subject.id, lead.output, fault.kind, fault.settings, identity)
        self.faults.append(fault)
        left = fault.take(pending[1:])
        if fault.kind == "fixed" and not fault.restored_by:
            left += self._regressions(fault.members)
        fault.members.insert(0, pending[0])
        return left

    def _turned(self, mismatch: Mismatch, probe: Probe | None) -> dict[str, bool]:
        """The checks on which the versions part on this case, and whether each holds now."""
        asked = self.old.device, mismatch.trial().case, mismatch.output, probe
        before, now = self.old.run(checks_held, *asked), checks_held(self.subject, *asked)
        return {check: holds for check, holds in now.items() if before.get(check, holds) != holds}

    def _kind(self, smallest: Mismatch, lead: Mismatch) -> tuple[ChangeKind, list[str]]:
        """By the checks that the occasion is about, on the witness and on the case it came from."""
        relevant, view = {lead.check}, view_of(lead)
        if lead.occasion is Whole:
            relevant = {name for name, check in CHECKS.items() if check.severity == "wrong"}
        probe = None if view == Whole() or lead.occasion is Empty else view
        turned = [each for m in (smallest, lead) for each in self._turned(m, probe).items()]
        kinds: dict[ChangeKind, bool] = {"regressed": False, "fixed": True}
        for kind, now in kinds.items():
            if checks := relevant & {check for check, holds in turned if holds == now}:
                return kind, sorted(checks, key=table_order)
        return "changed", []

    def _regressions(self, members: list[Mismatch]) -> list[Mismatch]:
        """A fix must not hide that, on some input or setting, a right result has turned wrong."""
        tried = {
            (len(each.settings), repr(each.settings), not each.trial().has_padding): each
            for each in sorted(members, key=lambda each: -each.number)
            if each.occasion is Whole
        }
        found: list[Mismatch] = []
        for each in (tried[key] for key in sorted(tried)):
            is_new = not any(each.has_settings(other.kept) for other in found)
            if is_new and not all(self._turned(each, AgainstReference()).values()):
                found.append(replace(each, kept=each.settings))
        return found


def _shared_options(before: Subject, now: Subject) -> dict[str, Option]:
    shared = {}
    for name, new in now.target.options.items():
        if (old := before.target.options.get(name)) is None:
            continue
        theirs, ours = (old.default, *old.values), (new.default, *new.values)
        # A number or a switch suits any version; a word only those that know it.
        values = [v for v in (*new.values, *theirs) if not isinstance(v, str) or v in theirs]
        values = [v for v in dict.fromkeys(values) if not isinstance(v, str) or v in ours]
        invalid = [value for value in new.invalid if value in old.invalid]
        shared[name] = Option(new.default, values, invalid)
    return shared
