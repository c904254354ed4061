"""How large a fault is on batches like those of training: the user's own, or generated ones."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

import torch

from rlparity.families.case import Measurement
from rlparity.model.findings import Impact
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.worker.cases.saved import SavedBatch, Unfit
from rlparity.worker.cases.schedule import REALISTIC
from rlparity.worker.checks.split import InParts
from rlparity.worker.checks.ties import Ties
from rlparity.worker.checks.value import AgainstReference
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.rule.trial import Trial
from rlparity.worker.search.across import Across
from rlparity.worker.search.collect import Search
from rlparity.worker.search.fault import Fault

Pair = tuple[Measurement, Measurement]
GENERATED = 3
MOST_PLACES = 256
UNMEASURED = Impact(
    on="", value_before=None, value_after=None, gradient_norm_ratio=None, gradient_cosine=None
)


def fitting(
    search: Search[Any], batches: Sequence[SavedBatch], settings: Settings
) -> Iterator[tuple[str, list[Trial]]]:
    """The trials of each batch that the target can take, by the batch's name."""
    for batch in batches:
        with suppress(Unfit):
            yield batch.name, search.on_batch(batch, settings)


def impact_across(lead: Mismatch, saved: Iterator[tuple[str, list[Trial]]]) -> Impact | None:
    """Between two targets. Generated batches stand in only where no saved one fits."""
    probe, examiner = lead.probe, lead.trial().examiner
    if not (isinstance(probe, Across) and lead.occasion.everyday):
        return None  # It needs rare input, and any figure would be that of another change.
    trials = [(name, found[0]) for name, found in saved]
    on = f"your batch{'es' * (len(trials) > 1)} {', '.join(name for name, _ in trials)}"
    if not trials:
        recipes = [Recipe(rows=16, width=128, rewards="binary", seed=n) for n in range(GENERATED)]
        showing = _that_show(lead, recipes) or _that_show(lead, REALISTIC)
        on = f"{len(showing)} generated batch{'es' * (len(showing) > 1)}"
        if not showing:
            on, showing = "a failing batch", [lead.trial()]
        trials, on = (
            [("", t) for t in showing],
            "{} of {}×{}".format(on, *showing[0].case.mask.shape),
        )
    measured = []
    while trials:
        trial = trials.pop(0)[1]
        ours, theirs = (each.outputs.get(lead.output) for each in probe.calls(trial))
        measured += [_aligned(trial, theirs, ours)] if ours and theirs else []
    impact = summed_up(on + ", in micro-batches" * (probe.view == InParts()), measured)
    is_update = examiner.subject.is_update(lead.output)
    return replace(impact, value_before=None, value_after=None) if impact and is_update else impact


def _that_show(lead: Mismatch, recipes: Sequence[Recipe]) -> list[Trial]:
    trials = (lead.trial().examiner.trial(recipe, lead.settings) for recipe in recipes)
    return [trial for trial in trials if lead.again(trial)]


def impacts_on(search: Search[Fault], batch: SavedBatch) -> dict[str, Impact]:
    """Of one target's faults, by id. Under the user's settings, with those that a fault needs."""

    def settings_for(fault: Fault) -> Settings:
        return search.subject.overrides(search.own | fault.settings)

    found = {}
    of_the_data = [fault for fault in search.faults if fault.lead.probe.of_the_data]
    of_the_data.sort(key=lambda fault: repr(settings_for(fault)))
    for settings, faults in groupby(of_the_data, settings_for):
        for name, trials in fitting(search, [batch], settings):
            for fault in (f for f in faults if f.lead.probe.is_sized_on(batch)):
                size = _size(fault, trials[0], name) or replace(UNMEASURED, on=name)
                found[fault.id] = _placed(size, fault, trials, batch.width)
            del trials  # They are as large as the batch.
    return found


def _placed(size: Impact, fault: Fault, trials: list[Trial], width: int) -> Impact:
    """With whether the fault shows on the batch, and the fewest of its tokens on which it does."""
    first_of = {member.check: member for member in fault.members[::-1]}
    for trial in trials:
        for check in fault.checks:
            if shown := fault.shown(first_of[check], trial):
                small = replace(fault, settings=shown.settings).shrunk(shown).trial().case
                assert small.origin is not None
                places = small.origin[small.mask].sort().values[:MOST_PLACES].tolist()
                rows = sorted((small.origin[:, 0] // width).tolist())
                tokens = [list(divmod(place, width)) for place in places]
                count = int(small.mask.sum())
                return replace(size, shows=True, rows=rows, tokens=tokens, token_count=count)
    return replace(size, shows=False)


def _size(fault: Fault, trial: Trial, on: str) -> Impact | None:
    alone = fault.alone or fault
    found = right_and_faulty(alone, alone.on_its_side(trial))
    return found and summed_up(on + found[0], [found[1]])


def right_and_faulty(fault: Fault, trial: Trial) -> tuple[str, Pair] | None:
    """What should have come out and what did, after the words that say how the two were made."""
    on, lead, output = "", fault.lead, fault.lead.output
    as_it_is = "as they are" if trial.case.origin is None else "as saved"
    before: Measurement | None
    after = before = trial.base.outputs.get(output)
    if after is None or not (lead.numeric or lead.probe.aside or lead.probe == Ties()):
        return None
    if isinstance(lead.probe, AgainstReference | Ties):
        before = lead.probe.expected(trial, output, fault.allowed)
        on += ", with the earlier finding allowed for" * bool(fault.allowed)
    elif InParts.check in fault.checks and InParts().can_vary(trial):
        variant, seen = InParts().observe(trial)
        after, on = seen.outputs.get(output), f", whole and then {variant.label}"
    elif found := lead.again(trial, fault.allowed):
        variant, after = lead.probe.variant(trial.case, trial.transform), None
        if moved := found.exhibits[-1][1].outputs.get(output):
            after, on = variant.restored(moved), f", {as_it_is} and then {variant.label}"
    else:
        return None
    return (on, _aligned(trial, before, after)) if before and after else None


def _aligned(trial: Trial, one: Measurement, other: Measurement) -> Pair:
    first, second = trial.ruler.aligned(one.value, other.value)
    return Measurement(first, one.gradients), Measurement(second, other.gradients)


def summed_up(on: str, measured: Sequence[Pair]) -> Impact | None:
    """Values are averaged over the batches, and gradients are laid end to end."""
    if not measured:
        return None
    scalar = all(each.value.dim() == 0 for both in measured for each in both)
    before, after = (
        sum(float(m.value if scalar else m.value.abs().mean()) for m in side) / len(side)
        for side in zip(*measured, strict=True)
    )
    pairs = [pair for one, other in measured for pair in one.beside(other)]
    ratio = cosine = error = math.nan
    if not scalar:
        errors = (other.value - one.value for one, other in measured)
        error = max((float(each.abs().max()) for each in errors if each.numel()), default=error)
    if not (scalar or pairs):  # An advantage: the policy's gradient is linear in it.
        pairs = [("", a.value.expand_as(b.value), b.value) for a, b in measured]
    if pairs:
        old = torch.cat([gradient.flatten() for _, gradient, _ in pairs])
        new = torch.cat([gradient.flatten() for *_, gradient in pairs])
        ratio, cosine = float(new.norm() / old.norm()), float(old @ new / old.norm() / new.norm())
    return Impact(
        on=on if scalar else f"{on} (mean absolute value)",
        value_before=_if_finite(before),
        value_after=_if_finite(after),
        gradient_norm_ratio=_if_finite(ratio),
        gradient_cosine=_if_finite(cosine),
        largest_error=_if_finite(error),
    )


def _if_finite(x: float) -> float | None:
    return x if math.isfinite(x) else None
