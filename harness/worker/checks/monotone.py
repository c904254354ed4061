"""Making the first rollout a better one never lowers its advantage. No formula is needed."""

from collections.abc import Iterator
from typing import ClassVar

from torch import Tensor

from rlparity.causes.cause import Explanation
from rlparity.families.case import Case, Measurement, Variant
from rlparity.families.transformations import Transformations
from rlparity.references.core.conventions import parts
from rlparity.worker.probes.probe import Check, Conduct, Probe, Verdict
from rlparity.worker.rule.differ import Quantity
from rlparity.worker.rule.trial import Trial
from rlparity.worker.sides.prediction import Prediction
from rlparity.worker.targets.subject import Subject


class Better(Probe):
    """A subclass gives `variant`, in which the first row is the better."""

    keeps_the_tokens: ClassVar[bool] = False

    def applies(self, trial: Trial, output: str) -> bool:
        raise NotImplementedError

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
        base = trial.base.outputs[output]
        has_rivals = len(trial.case.mask) > 1  # Whitening one row leaves only its rounding error.
        if not (base.finite and base.value.dim() and has_rivals and self.applies(trial, output)):
            return
        # Of two kinds that are standardised apart and then together, one's rise may lower the sum.
        case = trial.transform.with_one_reward(trial.case)
        plain = trial if case is trial.case else trial.related("one reward", lambda: case)
        variant, seen = plain.varied(self, lambda: self.variant(case, trial.transform))
        if not all(output in x.outputs and x.outputs[output].finite for x in (plain.base, seen)):
            return
        base = plain.base.outputs[output]
        rounding = plain.ruler.tolerance.relative * float(plain.ruler.own_scale(base))
        before, after = (_of_the_first(x, variant) for x in (base, seen.outputs[output]))
        # Whitening takes from some of a row's tokens what it gives to others.
        moves_within = self.keeps_the_tokens and bool((after - before > rounding).any())
        if moves_within or after.max() >= before.max() - rounding:
            yield self.check
        else:
            exhibits = plain.exhibit, (variant.label, seen)
            yield self.mismatch(trial, output, Quantity("value"), exhibits)

    def expected(self, trial: Trial, output: str, causes: Explanation) -> Prediction | None:
        return None


def _of_the_first(measured: Measurement, variant: Variant) -> Tensor:
    own = measured.value[0]
    return own[variant.call.mask[0]] if own.dim() else own


class HigherReward(Better):
    check = "monotone"
    name = "higher_reward"
    keeps_the_tokens = True

    def applies(self, trial: Trial, output: str) -> bool:
        is_plain = trial.transform.has_plain_outcomes(trial.case, trial.base.read)
        return is_plain and gives_advantages(trial.subject, output)

    def variant(self, case: Case, transform: Transformations) -> Variant:
        return Variant("with the first row's reward raised", transform.rewarded(case).call())


class Shorter(Better):
    check = "monotone"
    name = "shorter"

    def applies(self, trial: Trial, output: str) -> bool:
        reference = trial.subject.reference(output, trial.case.settings)
        penalises = reference and any(part.penalises_length for _, part in parts(reference))
        return bool(penalises) and int(trial.case.mask[0].sum()) > 1

    def variant(self, case: Case, transform: Transformations) -> Variant:
        return Variant("with the first row a token shorter", transform.shortened(case).call())


def gives_advantages(subject: Subject, output: str) -> bool:
    if output.startswith("advantage"):
        return True
    reference = subject.reference(output, {})
    return subject.target.family.name == "groups" and reference is not None


def why_not(conduct: Conduct) -> str | None:
    subject = conduct.subject
    if subject.run is not None and subject.target.trainer is not None:
        return "a run's step takes few cases, so this is left to its estimator's target"
    reads = subject.transform.outcomes <= {spec.name for spec in conduct.fields}
    gives = any(gives_advantages(subject, output) for output in subject.results)
    return None if reads and gives else "it gives no advantages from a group's rewards"


CHECK = Check([HigherReward, Shorter], why_not, asserts="no fall")
