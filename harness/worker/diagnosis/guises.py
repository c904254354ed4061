"""An earlier fault that shows again under further settings, and is no new one."""

from collections.abc import Sequence

from rlparity.worker.cases.schedule import RICH, fixed_recipes
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.rule.differ import differ
from rlparity.worker.search.fault import Fault


def earlier_fault_behind(
    fault: Fault, faults: Sequence[Fault]
) -> tuple[Fault, list[Mismatch]] | None:
    """Of a fault with no cause. With those of its mismatches that are the earlier one's."""
    lead = fault.lead
    for earlier in faults if lead.numeric and not fault.causes else ():
        if not (earlier.lead.numeric and earlier.settings.keys() < fault.settings.keys()):
            continue
        if (earlier.lead.output, earlier.lead.symptom) != (lead.output, lead.symptom):
            continue
        if earlier.causes and _errs_only_by(earlier, lead):
            return earlier, [m for m in fault.members if m is lead or _errs_only_by(earlier, m)]
        if not earlier.causes and _needs_no_more_than(earlier, fault):
            return earlier, fault.members
    return None


def _errs_only_by(earlier: Fault, mismatch: Mismatch) -> bool:
    """A setting may add a sound term, which the cause would spoil too. The error stays the same."""
    plainer = mismatch
    for name in (name for name in mismatch.settings if name not in earlier.settings):
        fewer = {k: value for k, value in plainer.settings.items() if k != name}
        found = plainer.again(plainer.trial().under(fewer))
        if found and _have_one_error(mismatch, found):
            plainer = found
    return plainer is not mismatch and plainer.goes_with(earlier.causes)


def _have_one_error(one: Mismatch, other: Mismatch) -> bool:
    ours, theirs = (each.probe.compared(each.trial(), each.output) for each in (one, other))
    if not (ours and theirs and all(each.finite for each in (*ours, *theirs))):
        return False
    (got, wanted), (got_there, wanted_there) = ours, theirs
    if len({each.value.shape for each in (*ours, *theirs)}) > 1:
        return False
    expected = wanted.plus(got_there).plus(wanted_there, times=-1)
    return differ(one.trial(), one.output, got, expected) is None


def _needs_no_more_than(earlier: Fault, fault: Fault) -> bool:
    """The further settings may only have made it large enough to show on its one case."""
    lead, examiner = fault.lead, fault.lead.trial().examiner
    is_alike = (fault.allowed, lead.severity) == (earlier.allowed, earlier.lead.severity)
    if not (is_alike and lead.kept == earlier.lead.kept and {*fault.checks} <= {*earlier.checks}):
        return False
    fewer = {name: fault.settings[name] for name in earlier.settings}
    recipes = fixed_recipes(examiner.subject)[: RICH + 1]
    return any(fault.shown(lead, examiner.kept_trial(each, fewer)) for each in recipes)
