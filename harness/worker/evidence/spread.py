"""A target's behaviour on many cases, for an acceptance that no diagnosis can guard.

Each case is stored by its whole recipe, so it runs again whatever becomes of the fixed list.
"""

import math
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from rlparity.causes.cause import Explanation
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings, Sketch, Spread, SpreadCase
from rlparity.worker.cases.schedule import fixed_cases, fixed_recipes
from rlparity.worker.cases.storing import restored_settings
from rlparity.worker.probes.law import Law
from rlparity.worker.probes.probe import Effort, Mismatch, Probe
from rlparity.worker.rule.differ import BOTH_ARE_ROUNDED
from rlparity.worker.rule.trial import Examiner, Trial
from rlparity.worker.search.fault import Fault
from rlparity.worker.search.table import parse_probe
from rlparity.worker.sides.prediction import JITTERS
from rlparity.worker.sides.side import Observation

LIMITS = {"wrong": (4, 96), "fragile": (2, 10)}
"""The most probes and cases. Fragile findings are many, and fail a run only on request."""
FLOOR = 1e-6
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def spread_of(fault: Fault) -> Spread | None:
    """None for a note, and where a cause and a reference predict every case."""
    lead = fault.lead
    examiner = lead.trial().examiner
    is_predicted = fault.causes and examiner.subject.reference(lead.output, fault.settings)
    if is_predicted or lead.severity == "note":
        return None
    most_probes, most_cases = LIMITS[lead.severity]
    probes = list(dict.fromkeys(each.probe for each in (lead, *fault.members)))[:most_probes]
    planned = _where_it_could_hide(examiner, fault.settings)
    trials = [(each[0], examiner.kept_trial(*each)) for each in planned]
    trials = [each for each in trials if any(_judges(probe, each[1]) for probe in probes)]
    step, fields = math.ceil(len(trials) / most_cases) or 1, sorted(examiner.side.read)
    cases = [_stored(*each, probes, lead.output, fields) for each in trials[::step]]
    dtype = str(examiner.dtype).removeprefix("torch.") if examiner.dtype else None
    return Spread(
        probes=[each.stored() for each in probes], dtype=dtype, fields=fields, cases=cases
    )


def _stored(
    recipe: Recipe, trial: Trial, probes: list[Probe], output: str, fields: list[str]
) -> SpreadCase:
    regimes = asdict(recipe)
    own = dict(regimes.pop("own"))
    return SpreadCase(
        recipe={name: x for name, x in regimes.items() if x != getattr(Recipe, name)},
        own=own,
        settings=trial.case.settings,
        inputs=_inputs(trial, fields),
        seen=_sketches(trial, probes, output),
    )


def _where_it_could_hide(examiner: Examiner, needed: Settings) -> list[tuple[Recipe, Settings]]:
    """Every regime under the settings that it needs, and one case for each further setting."""
    subject = examiner.subject
    planned = [
        (each.recipe, each.settings)
        for each in fixed_cases(
            subject, subject.overrides(subject.run.settings) if subject.run else {}
        )
    ]
    if subject.target.trainer is not None:  # Steps are slow, and these were made already.
        pairs = [(r, s) for r, s in planned if needed.items() <= s.items()]
        pairs = pairs or [(recipe, needed) for recipe in fixed_recipes(subject)[:2]]
    else:
        pairs = [(recipe, needed) for recipe in fixed_recipes(subject)]
        pairs += [(r, s | needed) for r, s in planned if len(s) == 1 and s.keys() - needed.keys()]
    taken: Counter[str] = Counter()
    chosen = []
    # A token that is aimed at an edge may fall on either side on another machine.
    for recipe, settings in (pair for pair in pairs if pair[0].ratios != "edges"):
        taken[repr(settings)] += 1
        if settings == needed or taken[repr(settings)] == 1:
            chosen.append((recipe, settings))
    return chosen


def _judges(probe: Probe, trial: Trial) -> bool:
    if not (probe.can_vary(trial) and list(type(probe).of(trial, Effort.EVERY))):
        return False
    return trial.input in probe.inputs


def departure(
    examiner: Examiner, spread: Spread, output: str, allowed: Explanation
) -> tuple[str | None, int]:
    """The first case that fails with other numbers than it gave, and how many cannot be built."""
    probes, lost = [parse_probe(each) for each in spread.probes], 0
    for stored in spread.cases:
        if (trial := _rebuilt(examiner, stored, spread.fields)) is None:
            lost += 1
            continue
        gap = _gap(trial, _sketches(trial, probes, output), stored.seen)
        verdicts = (v for probe in probes for v in probe.rerun(trial, output, allowed))
        fails = gap > 1 and any(isinstance(each, Mismatch) for each in verdicts)
        if fails and not any(gap <= 4 * each for each in _noise(trial, probes, output)):
            settings = "".join(f", with {k}={x!r}" for k, x in trial.case.settings.items())
            return f"a batch of {trial.size}{settings}", lost
    return None, lost


def _rebuilt(examiner: Examiner, stored: SpreadCase, read: list[str]) -> Trial | None:
    """None if a later rlparity fills this recipe otherwise, or the target lost a setting."""
    subject = examiner.subject
    if stored.settings.keys() - subject.target.options.keys():
        return None
    fields: dict[str, Any] = stored.recipe | {"own": tuple(stored.own.items())}
    try:
        trial = examiner.kept_trial(Recipe(**fields), restored_settings(subject, stored.settings))
    except (KeyError, TypeError, ValueError):
        return None
    is_same = math.isclose(_inputs(trial, read), stored.inputs, rel_tol=1e-5)
    return trial if is_same else None


def _noise(trial: Trial, probes: list[Probe], output: str) -> Iterator[float]:
    base = _sketches(trial, probes, output)
    for draw in range(JITTERS):
        shaken = Trial(trial.examiner, trial.transform.jittered(trial.case, draw))
        # What raises on one side only is no matter of rounding.
        if math.isfinite(gap := _gap(trial, _sketches(shaken, probes, output), base)):
            yield gap


def _inputs(trial: Trial, fields: list[str]) -> float:
    """A number that changes with any of these fields."""
    tensors = {name: trial.case.tensors[name] for name in fields if name in trial.case.tensors}
    sizes = (x.double().nan_to_num(0, 0, 0).flatten().abs().log1p() for x in tensors.values())
    return _short(
        sum(
            float((x * (2 + _direction(name, len(x)))).sum())
            for name, x in zip(tensors, sizes, strict=True)
        )
    )


def _sketches(trial: Trial, probes: list[Probe], output: str) -> list[Sketch]:
    """Of the case as it is, and as each law hands it over."""
    laws = (each for each in probes if isinstance(each, Law))
    varied = (law.observe(trial)[1] if _judges(law, trial) else None for law in laws)
    return [_sketch(each, output, trial) for each in (trial.base, *varied)]


def _sketch(seen: Observation | None, output: str, trial: Trial) -> Sketch:
    if seen is None or seen.declined:
        return ""
    if output not in seen.outputs:
        return (seen.raised or "no output").partition(":")[0] if not seen.unfit else "unfit"
    measured = seen.outputs[output]
    parts = [{"": measured.value}, measured.gradients]
    odd = len(seen.modified) + sum(
        int((~x.isfinite()).sum()) for each in parts for x in each.values()
    )
    if trial.subject.draws_random_numbers:
        return [odd]
    return [odd, *(_short(x) for each in parts for x in _size_and_component(each))]


def _size_and_component(tensors: dict[str, Tensor]) -> tuple[float, float]:
    flat = {name: x.nan_to_num(0, 0, 0).flatten() for name, x in tensors.items()}
    along = (float(x @ _direction(name, len(x))) for name, x in flat.items())
    return sum(float(x.abs().sum()) for x in flat.values()), sum(along)


def _direction(name: str, length: int) -> Tensor:
    """Fixed for good, since acceptances hold components along it."""
    phase = zlib.crc32(name.encode()) % 360
    return (torch.arange(length, dtype=torch.float64) * _GOLDEN_ANGLE + phase).cos()


def _short(x: float) -> float:
    return float(f"{x:.7g}") if abs(x) < 1e300 else 1e300


def _gap(trial: Trial, now: list[Sketch], then: list[Sketch]) -> float:
    """In units of what rounding may do."""
    tolerance, gaps = BOTH_ARE_ROUNDED * trial.ruler.tolerance.relative, [0.0]
    for one, other in zip(now, then, strict=False):
        if "" in (one, other):
            continue
        if isinstance(one, str) or isinstance(other, str) or one[0] != other[0]:
            gaps.append(0 if one == other else math.inf)
        elif len(one) == len(other) > 1:
            # Terms that cancel in the value still show in its gradient.
            scales = [other[1] + other[3]] * 2 + [other[3]] * 2
            apart = (abs(a - b) for a, b in zip(one[1:], other[1:], strict=True))
            gaps += [x / (tolerance * s + FLOOR) for x, s in zip(apart, scales, strict=True)]
    return max(gaps)
