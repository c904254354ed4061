"""Each claimed output equals the reference's. The same probes judge its gradient."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from rlparity.causes.cause import Explanation
from rlparity.families.case import Measurement
from rlparity.worker.probes.probe import Check, Conduct, Mismatch, Probe, Scope, Verdict
from rlparity.worker.rule.differ import Compares, differ
from rlparity.worker.rule.trial import Trial
from rlparity.worker.sides.prediction import Prediction
from rlparity.worker.targets.listing import claimed_references


class AgainstReference(Probe):
    check = "value"
    name = "reference"
    also_judges = ("gradient",)
    outputs: ClassVar[Scope] = "all"
    numeric = True

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        if trial.representable(output, causes):
            yield from self.against(trial, output, trial.predicted(output, causes))

    def against(self, trial: Trial, output: str, predicted: Prediction | None) -> Iterator[Verdict]:
        if predicted is None:
            return
        aspects: list[Compares] = ["value"] if predicted.weights is None else ["value", "gradient"]
        if trial.subject.is_update(output):
            aspects = [] if trial.ruler.is_on_an_edge(predicted) else ["gradient"]
        for aspect in aspects:
            found = differ(trial, output, trial.base.outputs[output], predicted, aspect)
            yield self.mismatch(trial, output, found, check=aspect) if found else aspect

    def compared(self, trial: Trial, output: str) -> tuple[Measurement, Measurement] | None:
        predicted = trial.predicted(output)
        return (trial.base.outputs[output], predicted) if predicted else None

    def reach(self, lead: Mismatch) -> set[str]:
        return {self.check, *self.also_judges}


class AgainstPaper(AgainstReference):
    """A documented convention that departs from the paper: shown only where the claim holds."""

    name = "paper"
    outputs = "results"
    numeric = False
    aside = True

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        predicted = self.expected(trial, output, ())
        if predicted is None or not predicted.finite:
            return
        if all(isinstance(verdict, str) for verdict in super().judge(trial, output, causes)):
            found = self.against(trial, output, predicted)
            yield from (replace(v, severity="note") for v in found if isinstance(v, Mismatch))

    def expected(self, trial: Trial, output: str, causes: Explanation) -> Prediction | None:
        subject, settings = trial.subject, trial.case.settings
        claim = subject.target.claims.get(output)
        paper = subject.resolve(claim.paper, settings) if claim else None
        if paper is None or paper == subject.reference(output, settings):
            return None
        return trial.predicted_by(
            trial.examiner.empty_rows.settled(paper, output, settings), output
        )


def why_no_reference(conduct: Conduct) -> str | None:
    return None if claimed_references(conduct.subject) else "it claims no reference"


def why_not(conduct: Conduct) -> str | None:
    claimed = [name for name, claim in conduct.subject.target.claims.items() if claim.reference]
    only_a_gradient = bool(claimed) and all(map(conduct.subject.is_update, claimed))
    return "a step is judged by its gradient" if only_a_gradient else why_no_reference(conduct)


CHECK = Check([AgainstReference, AgainstPaper], why_not)
