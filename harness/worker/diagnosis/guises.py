"""An earlier fault that shows again under other settings, and is no new one."""

from collections.abc import Sequence

from rlparity.families.case import Measurement
from rlparity.worker.cases.schedule import RICH
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.rule.differ import differ
from rlparity.worker.search.fault import Fault


def earlier_fault_behind(
    fault: Fault, faults: Sequence[Fault]
) -> tuple[Fault, list[Mismatch]] | None:
    """Of a fault with no cause. With those of its mismatches that are the earlier one's."""
    lead, needs = fault.lead, fault.settings.keys()
    if fault.causes or not lead.numeric:
        return None
    alike = [each for each in faults if _shows_alike(each.lead, lead)]
    for earlier in (each for each in alike if each.settings.keys() == needs):
        # An id holds no values, so one finding may already stand for several.
        has_these_values = any(each.has_settings(fault.settings) for each in earlier.members)
        if has_these_values and _could_be(earlier, fault):
            return earlier, fault.members
    for earlier in (each for each in alike if each.settings.keys() < needs):
        if earlier.causes and _errs_only_by(earlier, lead):
            return earlier, [m for m in fault.members if m is lead or _errs_only_by(earlier, m)]
        if _could_be(earlier, fault) and _needs_no_more_than(earlier, fault):
            return earlier, fault.members
    return None


def _shows_alike(earlier: Mismatch, lead: Mismatch) -> bool:
    return earlier.numeric and (earlier.output, earlier.symptom) == (lead.output, lead.symptom)


def _could_be(earlier: Fault, fault: Fault) -> bool:
    """It has no cause either, and nothing else tells the two apart."""
    one, other = ((f.allowed, f.lead.severity, f.lead.kept) for f in (earlier, fault))
    return not earlier.causes and one == other


def _errs_only_by(earlier: Fault, mismatch: Mismatch) -> bool:
    """A setting may add a sound term, which the cause would spoil too. The error stays the same."""
    plainer, ours = mismatch, _compared(mismatch)
    for name in (name for name in mismatch.settings if ours and name not in earlier.settings):
        fewer = {k: value for k, value in plainer.settings.items() if k != name}
        found = plainer.again(plainer.trial().under(fewer))
        if found and _have_one_error(mismatch, ours, _compared(found)):
            plainer = found
    return plainer is not mismatch and plainer.goes_with(earlier.causes)


def _compared(mismatch: Mismatch) -> tuple[Measurement, ...]:
    """What the target gave and what it should have, if both are finite."""
    both = mismatch.probe.compared(mismatch.trial(), mismatch.output) or ()
    return both if all(each.finite for each in both) else ()


def _have_one_error(
    mismatch: Mismatch, ours: Sequence[Measurement], theirs: Sequence[Measurement]
) -> bool:
    if not theirs or len({each.value.shape for each in (*ours, *theirs)}) > 1:
        return False
    (got, wanted), (got_there, wanted_there) = ours, theirs
    expected = wanted.plus(got_there).plus(wanted_there, times=-1)
    return differ(mismatch.trial(), mismatch.output, got, expected) is None


def _needs_no_more_than(earlier: Fault, fault: Fault) -> bool:
    """The further settings may only have made it large enough to show on its one case."""
    fewer = {name: fault.settings[name] for name in earlier.settings}
    return {*fault.checks} <= {*earlier.checks} and any(fault.on_first_recipes(RICH + 1, fewer))
