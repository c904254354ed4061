"""Two faults that have no diagnosis, told apart by the edit that cures each."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from rlparity.model.findings import stable_id
from rlparity.model.requests import Plan
from rlparity.worker.evidence.cure import located_on
from rlparity.worker.evidence.finding import smallest_to_show
from rlparity.worker.locating.confirming import Bench
from rlparity.worker.locating.in_part import PartBench
from rlparity.worker.locating.locate import Located, edit_of
from rlparity.worker.probes.law import Law
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.search.fault import Fault

MOST_ALIKE = 80
"""Of the mismatches of one check under one setting. The fixed cases come first, and are fewer."""


class Part(NamedTuple):
    fault: Fault
    shown: Mismatch
    located: Located | None = None


def taken_apart(fault: Fault, shown: Mismatch, located: Located, plan: Plan) -> list[Part]:
    """What still fails with one cure in place is a second fault, if another line cures that."""
    if fault.causes or fault.allowed or not fault.lead.numeric or fault.lead.severity != "wrong":
        return []
    if located.patch:
        return _behind(fault, shown, located, plan)
    laws = {m.check: m for m in fault.members[::-1] if isinstance(m.probe, Law)}
    for each in chain([shown], map(fault.shrunk, laws.values())):
        if parts := _behind(fault, each, located_on(PartBench(fault, each), plan), plan):
            return parts
    return []


def _behind(fault: Fault, shown: Mismatch, located: Located, plan: Plan) -> list[Part]:
    second = _left_of(fault, shown, located)
    if second is None or second.alone is None:
        return []
    patched = second.alone.lead.trial().examiner
    second.narrow([])
    second.alone.settings = second.settings
    witness = smallest_to_show(second)
    on_its_own = witness.again(second.alone.on_its_side(witness.trial()))
    if on_its_own is None:  # It draws random numbers, or keeps state.
        return []
    with patched.side.change():
        its_cure = located_on(Bench(second.alone, on_its_own), plan)
    first = _left_of(replace(fault, members=[shown, *fault.members]), witness, its_cure)
    if first is None:
        return []
    second.allowed_for = [*fault.allowed_for, fault.id]
    second.id = stable_id(
        patched.subject.id, shown.output, second.checks[0], second.settings, second.allowed_for
    )
    return [Part(first, shown, located), Part(second, witness, its_cure)]


def _left_of(fault: Fault, shown: Mismatch, cure: Located) -> Fault | None:
    """With the members that still fail once the cure of what is shown is applied."""
    examiner = shown.trial().examiner
    if not (found := edit_of(cure, examiner.subject, shown)):
        return None
    patched = examiner.with_change(partial(found[0].applied, found[1]))
    alike = defaultdict(list)
    for each in fault.members:
        alike[each.check, repr(each.settings)].append(each)
    tried = (m for members in alike.values() for m in members[:MOST_ALIKE])
    left = {m: m.again(m.trial().afresh(patched)) for m in tried}
    real, alone = [m for m in left if left[m]], [m for m in left.values() if m]
    if not alone:
        return None
    return replace(
        fault, lead=real[0], members=real, alone=replace(fault, lead=alone[0], members=alone)
    )
