"""Comparing one target across two versions, and saying what was left out."""

from collections.abc import Iterator

from rlparity.model.requests import Compared, CompareTarget, Plan
from rlparity.model.run import Comparison
from rlparity.worker.cases.saved import SavedBatch, Unfit
from rlparity.worker.diagnosis.changes import VersionSearch
from rlparity.worker.evidence.change import make_changes
from rlparity.worker.search.collect import TooLargeToShow
from rlparity.worker.sides.remote import RemoteSide
from rlparity.worker.targets.loading import Suite
from rlparity.worker.targets.subject import Subject


def compare_target(suite: Suite, request: CompareTarget) -> Compared:
    old = RemoteSide(suite.ask_host, request.target, device=request.plan.device)
    return compare(old, suite.subject(request.target).as_in(request.plan.run), request.plan)


def compare(old: RemoteSide, new: Subject, plan: Plan) -> Compared:
    search = VersionSearch(new, old, plan)
    mismatches = search.collect()
    search.group(mismatches)
    batches, gaps, error = list(map(SavedBatch, plan.batches)), list(_in_one_version(search)), None
    for batch in batches:
        try:
            search.add_batch(batch)
        except Unfit as reason:
            gaps.append(f"{batch.name}: {reason}")
        except TooLargeToShow as reason:
            error = str(reason)
    outputs = [output for output in search.outputs[1] if output in search.outputs[0]]
    if not outputs and not mismatches and search.both_raised:
        gaps.append(f"every case raises in both versions: {search.both_raised}")
    elif why := search.declines.why_nothing_ran():
        gaps.append(f"there is no case that both versions can run here: {why}")
    else:
        gaps += search.left_out
    comparison = Comparison(
        target=new.id,
        cases=search.cases if outputs or mismatches else 0,
        outputs=outputs,
        not_compared=gaps,
    )
    changes = make_changes(search, batches)
    return Compared(comparison=comparison, changes=changes, error=search.adapter_failed or error)


def _in_one_version(search: VersionSearch) -> Iterator[str]:
    shared = search.varied.target.options
    if search.plan.run is not None:
        return  # It tries no other setting.
    for side, other in (search.before, search.now), (search.now, search.before):
        for name, option in side.target.options.items():
            if name not in shared:
                yield f"only {side.version} has the setting {name}, which kept its default"
                continue
            known = (*shared[name].values, option.default)
            if words := [value for value in option.values if value not in known]:
                yield f"only {side.version} has {name}={', '.join(map(str, words))}"
        if side.target.takes_splits and not other.target.takes_splits:
            yield f"micro-batches, which can be run on {side.version} only"
