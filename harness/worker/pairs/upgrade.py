"""Comparing one target across two versions: the cases, and what was left out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from rlparity.model.findings import Change, stable_id
from rlparity.model.pairing import Compared, CompareTarget
from rlparity.model.requests import Plan
from rlparity.model.run import Comparison
from rlparity.model.witness import Settings
from rlparity.worker.pairs.changes import Changes
from rlparity.worker.pairs.pair import Difference, Pair, Shot
from rlparity.worker.pairs.saved_pair import saved_cases, saved_views
from rlparity.worker.pairs.side import Side, remote_side
from rlparity.worker.schedule import drawn_cases, fixed_cases, fixed_recipes
from rlparity.worker.suite import Suite
from rlparity.worker.witness import restore_case

CASES_A_MESSAGE = 24
KEPT_ALIKE = 5
"""Of differences with one output, occasion, settings and kind of mask, later ones add nothing."""


def compare_target(suite: Suite, request: CompareTarget) -> Compared:
    device = request.plan.device
    new = Side(suite.subject(request.target), device)
    return compare(Pair(remote_side(request.target, device), new), request.plan)


def compare(pair: Pair, plan: Plan) -> Compared:
    profile = None if plan.profile is None else _own_settings(pair, plan.profile)
    saved, unfit = saved_cases(pair, plan.batches, profile or {})
    shots, cases = _shots(pair, plan, profile), 0
    messages = chain(
        iter(lambda: list(islice(shots, CASES_A_MESSAGE)), []),
        ([Shot(case, [view])] for case in saved.values() for view in saved_views(pair, case)),
    )
    kept: list[Difference] = []
    alike: Counter[object] = Counter()
    for some in messages:
        cases += len(some)
        for each in pair.differences(some):
            given = repr(each.case.settings), bool(each.case.mask.all())
            key = each.output, each.occasion, each.mismatch.breaks, given
            alike[key] += 1
            if alike[key] <= KEPT_ALIKE:
                kept.append(each)
    outputs = [output for output in pair.outputs[1] if output in pair.outputs[0]]
    gaps = [*_left_out(pair), *unfit]
    if not outputs and not kept and pair.raised:
        gaps.append(f"every case raises in both versions: {pair.raised}")
    changes = [*_outputs_on_one_side(pair)]
    explained = Changes(pair, plan, profile)
    changes += explained.of(kept)
    comparison = Comparison(
        target=pair.shared.id,
        cases=cases if outputs or kept else 0,
        outputs=outputs,
        not_compared=gaps + explained.gaps,
    )
    return Compared(comparison=comparison, changes=changes, error=pair.failure)


def _own_settings(pair: Pair, profile: Settings) -> Settings:
    """Those that are not the default of both versions."""
    defaults = pair.before.defaults, pair.now.defaults
    return {k: v for k, v in profile.items() if any(each.get(k, v) != v for each in defaults)}


def _shots(pair: Pair, plan: Plan, profile: Settings | None) -> Iterator[Shot]:
    for stored in plan.stored:
        yield Shot(restore_case(pair.shared, stored), thorough=True)
    for index, recipe in enumerate(fixed_recipes(pair.shared) if profile else ()):
        yield Shot(pair.build(recipe, profile or {}), thorough=index < 2, recipe=recipe)
    for each in fixed_cases(pair.shared):
        yield Shot(pair.build(each.recipe, each.settings), None, each.thorough, each.recipe)
    for index, each in enumerate(drawn_cases(pair.shared, replace(plan, profile=None))):
        settings = profile if profile and index % 2 else each.settings
        yield Shot(pair.build(each.recipe, settings), recipe=each.recipe)


def _left_out(pair: Pair) -> Iterator[str]:
    shared = pair.shared.target.options
    for side, other in (pair.before, pair.now), (pair.now, pair.before):
        for name, option in side.options.items():
            if name not in shared:
                yield f"only {side.version} has the setting {name}, which kept its default"
                continue
            known = (*shared[name].values, option.default)
            if words := [value for value in option.values if value not in known]:
                yield f"only {side.version} has {name}={', '.join(map(str, words))}"
        if side.stepwise and not other.stepwise:
            yield f"micro-batches, which can be run on {side.version} only"


def _outputs_on_one_side(pair: Pair) -> Iterator[Change]:
    (before, now), target = pair.outputs, pair.shared.id
    for output in (name for name in before | now if (name in before) != (name in now)):
        side = pair.now if output in now else pair.before
        yield Change(
            id=stable_id(target, output, "added" if output in now else "removed", [], []),
            target=target,
            kind="added" if output in now else "removed",
            summary=f"Only {side.version} gives the output {output}.",
            output=output,
            metric=output not in side.outputs,
        )
