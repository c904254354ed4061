"""Plots for a wrong finding: one that shows its cause, and what it does to a toy's training."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from rlparity.families.case import Call, Case, Measurement
from rlparity.model.findings import Finding, Plot
from rlparity.model.recipe import Recipe
from rlparity.model.toy import Toy, TrainToy, training_plots
from rlparity.model.witness import Array
from rlparity.worker.cases.generate import build_case
from rlparity.worker.cases.storing import restore_case
from rlparity.worker.checks.padding import Repadded
from rlparity.worker.checks.split import InParts
from rlparity.worker.evidence.toy_training import train_subject
from rlparity.worker.rule.trial import Examiner
from rlparity.worker.sides.prediction import FormulaSide
from rlparity.worker.sides.side import Side

Reading = Callable[[Measurement], float]
_ADDED_SLOTS = (0, 1, 2, 3, 4, 6, 8, 12, 16)
_USUAL_CLIPS = (0.8, 0.9, 1.1, 1.2, 1.28, 3.0)
_RATIOS = sorted(
    [0.1, 0.3, 0.5, 0.7, 1.0, 1.5, 1.75, 2.1, 2.5, 3.5]
    + [round(edge + side, 2) for edge in _USUAL_CLIPS for side in (-0.01, 0.01)]
)
_LOG_RATIOS = [float(x) for x in range(-18, 19, 2)]


def illustrate(examiner: Examiner, finding: Finding) -> list[Plot]:
    if finding.severity != "wrong" or finding.witness.aspect not in ("value", "gradient"):
        return []
    if examiner.subject.target.trainer is not None:
        return []  # Both kinds of plot set log-probs at will, which no model allows.
    sweep = _Sweep(examiner, finding, restore_case(examiner.subject, finding.witness.case))
    causes = (_against_padding, _against_parts, _against_ratio)
    cause = next((plot for make in causes if (plot := make(sweep))), None)
    training = [] if examiner.subject.target.slow else _training(examiner, finding)
    return [*([cause] if cause else []), *training]


def _training(examiner: Examiner, finding: Finding) -> list[Plot]:
    toy = Toy(micro_batches=4 if InParts.check in finding.checks else 1)
    settings = finding.witness.case.settings
    if examiner.subject.reference(finding.output, settings) is None:
        return []
    request = TrainToy(target=finding.target, output=finding.output, settings=settings, toy=toy)
    trained = train_subject(examiner.side, request)
    if not (trained.calibration and trained.target and trained.reference):
        return []
    curves = {"target": trained.target, "reference": trained.reference}
    return training_plots(toy, trained.calibration, curves)


@dataclass(frozen=True)
class _Sweep:
    examiner: Examiner
    finding: Finding
    case: Case

    def fresh(self, recipe: Recipe) -> Case:
        return build_case(self.examiner.subject, recipe, self.case.settings, self.case.dtype)

    def measure(self, calls: Sequence[Call]) -> dict[str, list[Measurement | None]]:
        subject, output = self.examiner.subject, self.finding.output
        sides: dict[str, Side] = {"target": self.examiner.side}
        if (reference := subject.reference(output, self.case.settings)) is not None:
            reference = self.examiner.empty_rows.settled(reference, output, self.case.settings)
            sides["reference"] = FormulaSide(reference, subject.target.family, output)
        return {k: [side(call).outputs.get(output) for call in calls] for k, side in sides.items()}

    def changing(self, calls: Sequence[Call]) -> tuple[str, dict[str, list[Array]]] | None:
        """The value, or else the gradient's norm, if the target's changes across the calls."""
        measured = self.measure(calls)
        by_token = any(each.value.dim() for each in measured["target"] if each)
        value_name = "Σ|output|" if by_token else self.finding.output
        for name, reading in (value_name, _value), ("gradient norm", _norm):
            series = {label: _series(each, reading) for label, each in measured.items()}
            if _apart(series["target"], series["target"][:1] * len(calls)):
                return name, series
        return None


def _against_padding(sweep: _Sweep) -> Plot | None:
    subject, case = sweep.examiner.subject, sweep.case
    if Repadded.check not in sweep.finding.checks:
        return None
    found = sweep.changing([subject.transform.widened(case, n).call() for n in _ADDED_SLOTS])
    return found and Plot(
        kind="cause",
        title="The same tokens with more padding",
        x_label="padded width",
        y_label=found[0],
        x=[float(case.mask.shape[1] + added) for added in _ADDED_SLOTS],
        series=found[1],
        caption="The witness, with masked slots added on the right. The line should be flat.",
    )


def _against_parts(sweep: _Sweep) -> Plot | None:
    if InParts.check not in sweep.finding.checks:
        return None
    case = sweep.fresh(Recipe(rows=16, advantages="positive"))
    units = sweep.examiner.subject.domain.units(case.tensors)
    counts = [count for count in range(1, len(units) + 1) if len(units) % count == 0]
    shares = [torch.arange(len(units)).tensor_split(count) for count in counts]
    splits = [[[row for unit in part for row in units[unit]] for part in each] for each in shares]
    measured = sweep.measure([case.call(split=[parts]) for parts in splits])
    # The value may hardly move while the rows' weights do.
    series = {k: _series(each, partial(_distance, each[0])) for k, each in measured.items()}
    if not any(float(each) > 1e-3 for each in series["target"]):
        return None
    return Plot(
        kind="cause",
        title="One batch in more micro-batches",
        x_label="micro-batches",
        y_label="relative change of the gradient",
        x=[float(count) for count in counts],
        series=series,
        caption=f"{len(case.mask)} rows of unequal length on one rank. It should stay at 0.",
    )


def _against_ratio(sweep: _Sweep, far: bool = False) -> Plot | None:
    """`far` is for a fault that shows only far from the policy, such as a silent cap."""
    x, name = (_LOG_RATIOS, "log-ratio") if far else (_RATIOS, "ratio")
    series = _gradients(sweep, x if far else list(map(math.log, x)), math.asinh if far else float)
    if not series:
        return None if far else _against_ratio(sweep, far=True)
    return Plot(
        kind="cause",
        title=f"Gradient against the {name if far else 'probability ratio'}",
        x_label=f"{name} to the old and the reference policy",
        y_label="asinh of the gradient on a row" if far else "gradient on a row's log-probs",
        x=x,
        series=series,
        caption=f"Every token of the row has this {name}; the other rows are on policy.",
    )


def _gradients(
    sweep: _Sweep, log_ratios: Sequence[float], scale: Callable[[float], float]
) -> dict[str, list[Array]]:
    """For a row with advantage +1 and one with −1, where the target and the reference differ."""
    witness = sweep.finding.witness
    transform = sweep.examiner.subject.transform
    anchors = transform.anchors(witness.exhibits[0].batch)
    trained = next(iter(anchors.values()), "")
    if not (witness.expected and trained in witness.expected.gradients):
        return {}
    case = sweep.fresh(Recipe(ratios="zero", logp="typical"))
    if len(case.mask) < 2:
        return {}
    measured = sweep.measure([transform.at_log_ratio(case, anchors, x).call() for x in log_ratios])

    def of_row(label: str, row: int) -> list[Array]:
        return _series(measured[label], lambda m: scale(_row_gradient(m, trained, row, case.mask)))

    series: dict[str, list[Array]] = {}
    signed = _uses_sign(of_row("reference", 0), of_row("reference", 1))
    for row, suffix in enumerate([", A = +1", ", A = −1"] if signed else [""]):
        if _apart(of_row("target", row), of_row("reference", row)):
            series |= {f"{label}{suffix}": of_row(label, row) for label in measured}
    return series


def _uses_sign(positive: list[Array], negative: list[Array]) -> bool:
    pairs = zip(map(float, positive), map(float, negative), strict=True)
    return any(one * other < 0 for one, other in pairs)


def _row_gradient(measured: Measurement, field: str, row: int, mask: Tensor) -> float:
    gradient = measured.gradients.get(field)
    return 0.0 if gradient is None else float(gradient[row][mask[row]].sum())


def _value(measured: Measurement) -> float:
    return float(measured.value.abs().sum() if measured.value.dim() else measured.value)


def _norm(measured: Measurement) -> float:
    return math.hypot(*(float(gradient.norm()) for gradient in measured.gradients.values()))


def _distance(whole: Measurement | None, measured: Measurement) -> float:
    if whole is None or not (size := _norm(whole)):
        return math.nan
    return math.hypot(*(float((a - b).norm()) for _, a, b in measured.beside(whole))) / size


def _series(measured: list[Measurement | None], reading: Reading) -> list[Array]:
    values = [math.nan if each is None else reading(each) for each in measured]
    return [float(f"{x:.5g}") if math.isfinite(x) else str(x) for x in values]


def _apart(first: list[Array], second: list[Array]) -> bool:
    """Whether the eye could tell two lines apart."""
    pairs = [(float(one), float(other)) for one, other in zip(first, second, strict=True)]
    pairs = [pair for pair in pairs if all(map(math.isfinite, pair))]
    size = max((abs(x) for pair in pairs for x in pair), default=0.0)
    return any(abs(one - other) > 0.01 * size for one, other in pairs)
