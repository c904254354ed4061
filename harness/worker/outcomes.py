"""One result for each check of a target. What did not run is never a pass."""

from collections import Counter

from rlparity.model.checks import CHECKS
from rlparity.model.run import Outcome, Result
from rlparity.references.core.conventions import parts
from rlparity.worker.listing import first_reference
from rlparity.worker.observe import Observer


def results(observer: Observer, judged: Counter[str], failed: set[str], ran: bool) -> list[Result]:
    """`judged` counts the cases on which each check gave a verdict."""
    subject, inapplicable = observer.subject, _inapplicable(observer, ran)
    found = []
    for check in CHECKS:
        outcome: Outcome = "fail" if check in failed else "pass"
        reason = None
        if not judged[check]:
            outcome = "not_applicable" if check in inapplicable else "not_reached"
            reason = inapplicable.get(check, "no case that this check can judge ran")
        found.append(
            Result(
                target=subject.id,
                version=subject.version,
                check=check,
                outcome=outcome,
                cases=judged[check],
                reason=reason,
            )
        )
    return found


def errors(target: str, version: str, reason: str) -> list[Result]:
    return [
        Result(target=target, version=version, check=check, outcome="error", reason=reason)
        for check in CHECKS
    ]


def _inapplicable(observer: Observer, ran: bool) -> dict[str, str]:
    subject, read = observer.subject, observer.read
    target, domain = subject.target, subject.domain
    references = [r for output in target.claims if (r := first_reference(subject, output))]
    fields = [spec for spec in target.family.fields if spec.name in read or not ran]
    grouped = any(part.family == "groups" for r in references for _, part in parts(r))
    conditions = [
        (("value", "gradient"), not references, "it claims no reference"),
        (("gradient", "detach"), ran and not observer.gave_gradient, "it gives no gradient"),
        (("padding", "poison", "empty"), domain.padding == "none", "it takes no mask"),
        (("split",), target.run_step is None, "it does not accumulate micro-batches"),
        (("twin",), not target.twins, "it has no second route"),
        (("empty",), not domain.empty_rows, "its pipeline never gives it an empty row"),
        (("ties",), not grouped, "it claims no advantage within groups"),
        (("finite",), not any(spec.ratio_to for spec in fields), "it reads no log-ratio"),
        (
            ("validation",),
            not any(o.invalid for o in target.options.values()),
            "it has no setting with a range",
        ),
        (
            ("detach",),
            not any(spec.role == "frozen" for spec in fields),
            "it reads nothing that should be frozen",
        ),
        (
            ("poison",),
            not any(s.axis == "slot" and s.poison for s in fields),
            "it reads nothing in masked slots",
        ),
    ]
    reasons = {
        check: reason for checks, holds, reason in conditions[::-1] if holds for check in checks
    }
    return reasons | {check: f"exempt: {reason}" for check, reason in target.exempt.items()}
