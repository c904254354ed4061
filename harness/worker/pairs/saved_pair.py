"""The user's saved batches, as cases that both sides of a pair take."""

from collections.abc import Sequence

from rlparity.families import Draw
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.worker.case import Case
from rlparity.worker.generate import draw_fields
from rlparity.worker.laws import can_split
from rlparity.worker.pairs.pair import Pair
from rlparity.worker.pairs.side import WHOLE, View
from rlparity.worker.saved import SavedBatch, Unfit


def saved_cases(
    pair: Pair, folders: Sequence[str], settings: Settings
) -> tuple[dict[str, Case], list[str]]:
    """The cases by the names of their batches, and why the others do not fit."""
    if not folders:
        return {}, []
    names = pair.old.fields_needed(settings) | pair.new.fields_needed(settings)
    cases, unfit = {}, []
    for batch in map(SavedBatch, folders):
        try:
            cases[batch.name] = _completed(pair, batch.case(pair.shared, names, settings))
        except Unfit as error:
            unfit.append(f"{batch.name}: {error}")
    return cases, unfit


def saved_views(pair: Pair, case: Case) -> list[View]:
    both_split = pair.before.stepwise and can_split(pair.new.trial(case))
    return [WHOLE, "split"] if both_split else [WHOLE]


def _completed(pair: Pair, case: Case) -> Case:
    """Fields that neither side reads get one number each, repeated, which takes no memory."""
    family = pair.shared.target.family
    draw = Draw(Recipe(rows=2, width=2), pair.shared.domain)
    unread = {}
    for name, drawn in draw_fields(family, draw, case.mask.new_ones(2, 2)).items():
        if name not in case.tensors:
            leading = ("shared", "row", "slot").index(family.axis(name))
            one = drawn[(0,) * leading]
            one = one.to(case.dtype) if one.is_floating_point() else one
            unread[name] = one.expand((*case.mask.shape[:leading], *one.shape))
    return case.having(**unread)
