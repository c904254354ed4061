"""From the faults between two versions to changes, with those of defaults and of outputs."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rlparity.model.findings import Change, default_change_id, stable_id
from rlparity.model.witness import Witness
from rlparity.worker.cases.saved import SavedBatch
from rlparity.worker.diagnosis.changes import VersionFault, VersionSearch
from rlparity.worker.evidence.exhibits import make_witness
from rlparity.worker.evidence.impact import fitting, impact_across
from rlparity.worker.evidence.summary import contrasted

OVERWRITES = ", which overwrites an input"
"""After a version in an exhibit's label. A replay reads it back."""


def make_changes(search: VersionSearch, batches: Sequence[SavedBatch]) -> list[Change]:
    found = {each.id: each for each in (*_outputs_on_one_side(search), *_defaults(search))}
    for fault in search.faults:
        change, restored = _change(search, fault, batches), fault.restored_by
        if not restored or not restored.items() <= search.old_defaults.items():
            found[change.id] = _joined(found.get(change.id, change), change)
            continue
        for default in (found[default_change_id(change.target, name)] for name in restored):
            if default.witness is None:
                summary = f"{default.summary} {change.summary}"
                found[default.id] = replace(
                    change,
                    id=default.id,
                    kind="default",
                    summary=summary,
                    in_profile=default.in_profile,
                )
    return list(found.values())


def _change(search: VersionSearch, fault: VersionFault, batches: Sequence[SavedBatch]) -> Change:
    lead, metric = fault.lead, fault.lead.output not in fault.results
    summary = contrasted(fault.smallest, search.before.version, search.now.version)
    if verdict := {"fixed": "No longer fails", "regressed": "Now fails"}.get(fault.kind):
        summary = f"{verdict} {', '.join(fault.turned)}. {summary}"
    if fault.logged:
        summary += f" Logged metrics change too: {', '.join(sorted(fault.logged))}."
    return Change(
        id=fault.id,
        target=search.subject.id,
        kind=fault.kind,
        summary=summary,
        output=lead.output,
        metric=metric,
        settings=fault.settings,
        checks=fault.turned,
        witness=_witness(fault),
        impact=None if metric else impact_across(lead, fitting(search, batches, fault.settings)),
        restored_by=fault.restored_by,
        in_profile=None
        if search.plan.profile is None
        else fault.shows_under(search.every_own, lead),
    )


def _witness(fault: VersionFault) -> Witness:
    shown, aspect = fault.smallest, fault.smallest.aspect
    exhibits = tuple(
        (version + OVERWRITES * (aspect == "input" and bool(seen.modified)), seen)
        for version, seen in shown.exhibits
    )
    check = next(iter(fault.turned), {"exception": "runs", "input": "purity"}.get(aspect, aspect))
    shown = replace(shown, exhibits=exhibits, check=check)
    return make_witness(shown, None, also_kept=shown.trial().transform.labels)


def _joined(first: Change, change: Change) -> Change:
    """An id holds the names of settings and not their values, so two changes may share one."""
    if first.settings != change.settings:
        also = ", ".join(f"{k}={json.dumps(v)}" for k, v in change.settings.items())
        first = replace(first, summary=f"{first.summary} Also with {also}.")
    return replace(first, in_profile=first.in_profile or change.in_profile)


def _defaults(search: VersionSearch) -> Iterator[Change]:
    for name, before in search.old_defaults.items():
        now = search.now.defaults[name]
        yield Change(
            id=default_change_id(search.subject.id, name),
            target=search.subject.id,
            kind="default",
            summary=f"The default of {name} was {json.dumps(before)} and is {json.dumps(now)}.",
            in_profile=None if search.plan.profile is None else name not in search.own,
        )


def _outputs_on_one_side(search: VersionSearch) -> Iterator[Change]:
    (before, now), target = search.outputs, search.subject.id
    for output in (name for name in before | now if (name in before) != (name in now)):
        side = search.now if output in now else search.before
        yield Change(
            id=stable_id(target, output, "added" if output in now else "removed", [], []),
            target=target,
            kind="added" if output in now else "removed",
            summary=f"Only {side.version} gives the output {output}.",
            output=output,
            metric=output not in side.results,
        )
