"""Sorting the differences between two versions into changes: one for each cause."""

import json
from dataclasses import replace

from rlparity.model.checks import CHECKS, table_order
from rlparity.model.findings import Change, ChangeKind, stable_id
from rlparity.model.pairing import default_change_id
from rlparity.model.requests import Plan
from rlparity.model.witness import Settings
from rlparity.worker.pairs.change_witness import summarise, witness_of
from rlparity.worker.pairs.impact import impact
from rlparity.worker.pairs.pair import OCCASIONS, Difference, Pair, Shot
from rlparity.worker.pairs.restore import restoring_settings
from rlparity.worker.pairs.side import WHOLE

ON_ORDINARY_INPUT = {name for name, check in CHECKS.items() if check.severity == "wrong"}
MOST_CHANGES = 40


class Changes:
    def __init__(self, pair: Pair, plan: Plan, profile: Settings | None) -> None:
        self.pair, self.plan, self.profile = pair, plan, profile
        self.target = pair.shared.id
        self.found: dict[str, Change] = {}
        self.gaps: list[str] = []
        before, now = pair.before.defaults, pair.now.defaults
        self.old_defaults = {k: v for k, v in before.items() if now.get(k, v) != v}

    def of(self, differences: list[Difference]) -> list[Change]:
        for name in self.old_defaults:
            self._record(self._default_change(name))
        pending = differences
        while pending and len(self.found) < MOST_CHANGES:
            first = min(pending, key=self._priority)
            pending.remove(first)
            if lead := self._confirmed(first):
                pending = self._settle(self._with_needed_settings(lead), first, pending)
        if pending:
            self.gaps.append(f"differences beyond the first {MOST_CHANGES} were not explained")
        return list(self.found.values())

    def _is_metric(self, output: str) -> bool:
        return output not in self.pair.before.outputs + self.pair.now.outputs

    def _priority(self, each: Difference) -> tuple[bool, int, int, bool]:
        return (
            self._is_metric(each.output),
            OCCASIONS.index(each.occasion),
            len(each.case.settings),
            not (each.mismatch.breaks or each.mismatch.mends),
        )

    def _confirmed(self, difference: Difference) -> Difference | None:
        """None if it is only an edge's rounding, or if the target does not repeat itself."""
        again = self.pair.again(difference, difference.case)
        gap = f"{difference.output} differed on a case, and not when that was run again"
        if again is None and gap not in self.gaps:
            self.gaps.append(gap)
        return None if again is None or self.pair.is_on_an_edge(again) else again

    def _with_needed_settings(self, lead: Difference) -> Difference:
        for name in [name for name in lead.case.settings if name not in lead.kept]:
            fewer = {k: v for k, v in lead.case.settings.items() if k != name}
            lead = self.pair.like(lead, replace(lead.case, settings=fewer)) or lead
        return lead

    def _settle(
        self, lead: Difference, first: Difference, pending: list[Difference]
    ) -> list[Difference]:
        """Records the lead's change, and returns the differences that it does not account for."""
        members = [each for each in pending if _covers(lead, each)]
        metric, small = self._is_metric(lead.output), self.pair.shrunk(lead)
        kind, checks = self._kind(small, lead)
        restored = None
        if not metric and lead.occasion != "validation" and lead.mismatch.aspect != "input":
            restored = restoring_settings(self.pair, lead, self.old_defaults, self.plan.seed)
        # A logged metric that moves with a loss is part of that loss's change.
        logged = [e for e in pending if self._is_metric(e.output) and _covers(lead, e, e.output)]
        summary = summarise(self.pair, small, kind, checks)
        if names := sorted({each.output for each in logged} - {lead.output}):
            summary += f" Logged metrics change too: {', '.join(names)}."
        identity = [lead.occasion, *lead.kept]
        change = Change(
            id=stable_id(self.target, lead.output, kind, lead.case.settings, identity),
            target=self.target,
            kind=kind,
            summary=summary,
            output=lead.output,
            metric=metric,
            settings=lead.case.settings,
            checks=checks,
            witness=witness_of(self.pair, small, checks),
            impact=None if metric else impact(self.pair, lead, self.plan.batches),
            restored_by=restored,
            in_profile=self._in_profile(lead, [first, *members]),
        )
        if restored and restored.items() <= self.old_defaults.items():
            self._attribute_to_defaults(change, restored)
        else:
            self._record(change)
        settled = {*members, *logged}
        rest = [each for each in pending if each not in settled]
        if restored:
            return rest + self._left_despite(restored, members)
        return rest + (self._regressions(members) if kind == "fixed" else [])

    def _kind(self, small: Difference, lead: Difference) -> tuple[ChangeKind, list[str]]:
        """By the checks that the occasion is about, on the witness and on the case it came from."""
        relevant = {"ordinary": ON_ORDINARY_INPUT, "unmasked": {"padding"}}.get(
            lead.occasion, {lead.occasion}
        )
        probe = lead.view if lead.view != WHOLE and lead.occasion != "empty" else None
        mended, broken = set[str](), set[str]()
        for case in (small.case, lead.case):
            before = self.pair.old.verdicts(case, lead.output, probe)
            now = self.pair.new.verdicts(case, lead.output, probe)
            for check in relevant & before.keys() & now.keys():
                if before[check] != now[check]:
                    (mended if now[check] else broken).add(check)
        if broken or mended:
            return "regressed" if broken else "fixed", sorted(broken or mended, key=table_order)
        return "changed", []

    def _left_despite(self, restored: Settings, members: list[Difference]) -> list[Difference]:
        """What still differs with the restoring settings has another cause."""
        left = []
        for each in members:
            shot = Shot(replace(each.case, settings=each.case.settings | restored), [each.view])
            left += [
                replace(found, recipe=each.recipe, kept=each.kept | restored)
                for found in self.pair.differences([shot])
                if found.output == each.output
            ]
        return left

    def _regressions(self, members: list[Difference]) -> list[Difference]:
        """A fix must not hide that, on some input or setting, a right result has turned wrong."""
        tried = {
            (len(each.case.settings), repr(each.case.settings), bool(each.case.mask.all())): each
            for each in reversed(members)
            if each.occasion == "ordinary"
        }
        found: list[Difference] = []
        for each in (tried[key] for key in sorted(tried)):
            if any(other.kept.items() <= each.case.settings.items() for other in found):
                continue
            now = self.pair.new.verdicts(each.case, each.output, "reference")
            if failed := [check for check, holds in now.items() if not holds]:
                before = self.pair.old.verdicts(each.case, each.output, "reference")
                if any(before.get(check) for check in failed):
                    found.append(replace(each, kept=each.case.settings))
        return found

    def _in_profile(self, lead: Difference, members: list[Difference]) -> bool | None:
        if self.profile is None:
            return None
        if any(each.case.settings == self.profile for each in (lead, *members)):
            return True
        own = replace(lead.case, settings=self.profile | lead.kept)
        return self.pair.like(lead, own) is not None

    def _default_change(self, name: str) -> Change:
        before, now = self.old_defaults[name], self.pair.now.defaults[name]
        return Change(
            id=default_change_id(self.target, name),
            target=self.target,
            kind="default",
            summary=f"The default of {name} was {json.dumps(before)} and is {json.dumps(now)}.",
            in_profile=None if self.profile is None else name not in self.profile,
        )

    def _attribute_to_defaults(self, change: Change, restored: Settings) -> None:
        for name in restored:
            default = self.found[default_change_id(self.target, name)]
            if default.witness is None:
                self.found[default.id] = replace(
                    change,
                    id=default.id,
                    kind="default",
                    summary=f"{default.summary} {change.summary}",
                    in_profile=default.in_profile,
                )

    def _record(self, change: Change) -> None:
        first = self.found.setdefault(change.id, change)
        if first.settings != change.settings:
            also = ", ".join(f"{k}={json.dumps(v)}" for k, v in change.settings.items())
            first = replace(first, summary=f"{first.summary} Also with {also}.")
        self.found[change.id] = replace(first, in_profile=first.in_profile or change.in_profile)


def _covers(lead: Difference, other: Difference, output: str | None = None) -> bool:
    """Whether the lead's cause is enough to account for another difference."""
    if other.output != (output or lead.output) or other.kept != lead.kept:
        return False
    if not lead.case.settings.items() <= other.case.settings.items():
        return False
    if other.mismatch.breaks and not lead.mismatch.breaks:
        return False
    if lead.occasion == "ordinary":
        return other.occasion != "validation"
    return other.occasion == lead.occasion
