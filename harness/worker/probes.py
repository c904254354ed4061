"""Which probes a case gets. A probe's name is stored with a witness, to run it again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from rlparity.causes.cause import Explanation
from rlparity.worker import agreement, extremes, laws
from rlparity.worker.joint import JointLaws
from rlparity.worker.trial import Failure, Trial, Verdict
from rlparity.worker.variants import poisonable


@dataclass(frozen=True)
class Probe:
    run: Callable[..., Iterator[Verdict]]
    checks: tuple[str, ...]
    outputs: Literal["main", "claimed", "all"] = "claimed"


PROBES = {
    "runs": Probe(agreement.runs, ("runs",)),
    "reference": Probe(agreement.reference, ("value", "gradient"), "all"),
    "paper": Probe(agreement.paper, ("value", "gradient")),
    "padding": Probe(laws.padding, ("padding",), "all"),
    "unmasked": Probe(laws.unmasked, ("padding",), "all"),
    "split": Probe(laws.split, ("split",)),
    "order": Probe(laws.order, ("order",), "all"),
    "twin": Probe(laws.twin, ("twin",)),
    "unmodified": Probe(laws.unmodified, ("purity",), "main"),
    "history": Probe(laws.history, ("purity",)),
    "poison": Probe(laws.poison, ("poison",)),
    "empty": Probe(extremes.empty, ("empty",)),
    "finite": Probe(extremes.finite, ("finite",)),
    "ties": Probe(extremes.ties, ("ties",)),
    "validation": Probe(extremes.validation, ("validation",), "main"),
    "detach": Probe(extremes.detach, ("detach",)),
}
# One field at a time: a NaN log-ratio zeroes clamp's gradient, which hides an infinite advantage.
POISONS = ("nan", "-inf", "inf", "-100")
_NEED_NO_RESULT = ("runs", "empty", "finite", "validation")


def examine(
    trial: Trial, thorough: bool, joint: JointLaws | None = None
) -> Iterator[tuple[Trial, str, str, Verdict]]:
    """Every verdict on a case, each with the trial, the probe and the output that it is of."""
    partly_empty = trial.invalid_setting is None and trial.tokens and trial.has_empty_row
    if partly_empty and any(trial.base.is_broken(output) for output in _claimed(trial)):
        if not trial.extreme:
            yield from _verdicts(trial, "empty")
        trial = trial.filled
    probes = _gate(trial) or _ordinary_probes(trial, thorough)
    holding = joint.holding(trial, probes) if joint and not thorough else []
    for probe in probes:
        if probe in holding:
            yield trial, probe, trial.subject.main_output, probe.partition(":")[0]
            continue
        for found in _verdicts(trial, probe):
            if joint and isinstance(found[-1], Failure):
                joint.note_failure(trial, probe)
            yield found


def judge(trial: Trial, probe: str, output: str, causes: Explanation = ()) -> list[Verdict]:
    """Run one probe again, on a case that may have changed so that it no longer qualifies."""
    kind = probe.partition(":")[0]
    gate = _gate(trial)
    if kind == "empty":
        qualifies = trial.has_empty_row and trial.invalid_setting is None and not trial.extreme
    else:
        qualifies = kind in gate if gate else kind not in ("finite", "validation")
        if qualifies and kind != "validation" and trial.has_empty_row:
            qualifies = not trial.base.is_broken(output)
    return _run(trial, probe, output, causes) if qualifies else []


def failure_of(
    check: str, trial: Trial, probe: str, output: str, causes: Explanation = ()
) -> Failure | None:
    verdicts = judge(trial, probe, output, causes)
    return next((v for v in verdicts if isinstance(v, Failure) and v.check == check), None)


def _gate(trial: Trial) -> list[str]:
    """The only probe that a case gets, if it is not an ordinary one."""
    if trial.invalid_setting is not None:
        return ["validation"]
    if not trial.tokens:
        return ["empty"]
    if trial.extreme:
        return ["finite"]
    return ["runs"] if trial.misfit is not None else []


def _ordinary_probes(trial: Trial, thorough: bool) -> list[str]:
    seed = trial.case.seed
    probes = ["runs", "reference", "paper", "padding", "unmasked", "split", "order"]
    probes += ["unmodified", "ties", *(f"twin:{twin.name}" for twin in trial.subject.target.twins)]
    if trial.has_empty_row:
        probes.append("empty")
    names = poisonable(trial.case, trial.family, trial.domain, trial.base.read)
    if thorough:
        probes += [
            f"poison:{name}:{p}" for name in names for p in (POISONS[0], POISONS[1 + seed % 3])
        ]
    elif names:
        probes.append(f"poison:{names[seed % len(names)]}:{POISONS[seed // len(names) % 4]}")
    if thorough or seed % 8 == 0:
        probes += ["history", "detach"]
    return probes


def _claimed(trial: Trial) -> list[str]:
    return [name for name, claim in trial.subject.target.claims.items() if not claim.metric]


def _verdicts(trial: Trial, probe: str) -> Iterator[tuple[Trial, str, str, Verdict]]:
    scope = PROBES[probe.partition(":")[0]].outputs
    outputs = [trial.subject.main_output]
    if scope != "main" and trial.base.raised is None:
        outputs = list(trial.base.outputs) if scope == "all" else _claimed(trial)
    for output in outputs:
        for verdict in _run(trial, probe, output, ()):
            yield trial, probe, output, verdict


def _run(trial: Trial, probe: str, output: str, causes: Explanation) -> list[Verdict]:
    kind, _, rest = probe.partition(":")
    arguments = [rest] if kind == "twin" else rest.split(":") if rest else []
    exempt = trial.subject.target.exempt
    if kind != "runs" and exempt and all(check in exempt for check in PROBES[kind].checks):
        return []
    needs_result = kind not in _NEED_NO_RESULT and kind != "unmodified"
    if needs_result and output not in trial.base.outputs:
        return []
    verdicts = PROBES[kind].run(trial, output, causes, *arguments)
    return [v for v in verdicts if (v if isinstance(v, str) else v.check) not in exempt]
