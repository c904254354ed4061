"""A finding's severity, where what the fault does to training sets it apart from its check's."""

from rlparity.model.checks import CHECKS, Severity
from rlparity.worker.checks.ties import LIKE_SIGNAL, Ties
from rlparity.worker.probes.law import Law, difference, leak
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.search.fault import Fault

STRICTER = 0.1
"""Of the tolerance, so that a small fault which only the value's test can see stays wrong."""


def grade(fault: Fault) -> tuple[Severity, str | None]:
    """With the reason, if there is one to give."""
    lead = fault.lead
    out_of_reach = lead.trial().subject.target.out_of_reach
    if lead.severity == "note":
        return "note", None
    if lead.check == Ties.check and lead.severity == "wrong":
        return "wrong", f"equal rewards between 0 and 1 get an advantage of {LIKE_SIGNAL} or more"
    if all(check in out_of_reach for check in fault.checks) and not fault.on_own_batch:
        return "note", out_of_reach[lead.check]
    as_grave = [each for each in fault.members if each.severity == lead.severity]
    as_grave = [each for each in as_grave if lead.check not in CHECKS[each.check].follows]
    if lead.severity == "wrong" and all(_spares_the_gradient(fault, each) for each in as_grave):
        return "note", "only the value of the loss differs, and training follows its gradient"
    options = lead.trial().subject.target.options
    if where := next(
        filter(
            None, (o.admits.get(fault.checks[0]) for k, o in options.items() if k in fault.settings)
        ),
        None,
    ):
        return lead.severity, f"it changes the gradient, though {where}"
    return lead.severity, None


def _spares_the_gradient(fault: Fault, mismatch: Mismatch) -> bool:
    if not mismatch.numeric or mismatch.aspect != "value" or "gradient" in fault.checks:
        return False
    trial, output, probe = mismatch.trial(), mismatch.output, mismatch.probe
    seen = trial.base.outputs[output]
    is_sound = seen.gradients and seen.finite and not trial.ruler.leaking_gradient(seen, None)
    if seen.value.dim() or not is_sound:
        return False
    if isinstance(probe, Law):
        variant, varied = probe.observe(trial)
        if varied.is_broken(output) or leak(trial, output, (), variant, varied):
            return False
        return difference(trial, output, fault.allowed, variant, varied, "gradient") is None
    predicted = trial.predicted(output, fault.allowed)
    if predicted is None or predicted.weights is None:
        return False
    return trial.ruler.off_gradient(seen, predicted, STRICTER) is None
