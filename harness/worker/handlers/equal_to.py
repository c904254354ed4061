"""A user's claim to equal an upstream's target.

The real upstream, in its own worker, becomes a twin of the user's function. Where the upstream
computes the reference that its adapter claims, the function claims that too, which brings the
aimed cases, the scale of rounding and the diagnosis.
"""

import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from rlparity.api import Claim, Outputs, Settings, Twin
from rlparity.families import Batch, Draw, Family
from rlparity.families.case import Call
from rlparity.gradients import with_gradients
from rlparity.model.requests import Checked, Plan
from rlparity.references import Reference
from rlparity.worker.cases.storing import restore_case
from rlparity.worker.checks.twin import ThroughTwin
from rlparity.worker.checks.value import AgainstReference
from rlparity.worker.evidence.summary import summarise
from rlparity.worker.handlers.counterpart import (
    DEPARTS,
    Counterpart,
    describe_counterpart,
    draw_field,
)
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.rule.trial import Examiner, Trial
from rlparity.worker.search.table import parse_probe
from rlparity.worker.sides.remote import RemoteSide, SideLost
from rlparity.worker.targets.listing import spelled
from rlparity.worker.targets.loading import Suite, SuiteError
from rlparity.worker.targets.subject import Subject, elsewhere


def subject_of(suite: Suite, target_id: str) -> Subject:
    """For a request that cannot go on without the upstreams that the target claims to equal."""
    try:
        return bound(suite, suite.subject(target_id))
    except SideLost as lost:
        raise SuiteError(str(lost)) from None


def bound(suite: Suite, subject: Subject) -> Subject:
    """The subject with its upstreams as twins, on the inputs that they take."""
    if subject.id in suite.bound:
        return suite.bound[subject.id]
    for output, equality in subject.target.equalities.items():
        settings, target = dict(equality.settings), subject.target
        remote = RemoteSide(suite.ask_host, equality.target, equality.upstream, settings=settings)
        counterpart, theirs = remote.run(describe_counterpart, output, settings), remote.outline
        remote = replace(remote, renamed=(counterpart.output, output))
        given = spelled(settings)
        basis = f"it claims to equal {equality.target} {theirs.version}"
        claim = Claim(_loaded(counterpart), basis=f"{basis} with {given}" if given else basis)
        twin = Twin(_twin_name(subject, output), partial(_through, remote, counterpart.read))
        exempt = {k: why for k, why in theirs.target.exempt.items() if k != ThroughTwin.check}
        subject = subject.having(
            claims={**target.claims, output: claim},
            twins=[*target.twins, twin],
            family=_family(subject, theirs.target.family, remote),
            domain=subject.domain.shared_with(theirs.domain),
            exempt={**exempt, **target.exempt},
        )
        if claim.reference is None:
            subject = _twin_only(subject, output, counterpart.why_no_reference)
    return suite.bound.setdefault(subject.id, subject)


def _through(remote: RemoteSide, read: frozenset[str], batch: Batch, _: Settings) -> Outputs:
    """Nothing where the upstream raises or is not finite: there is then nothing to be equal to."""
    inputs = {name: getattr(batch, name) for name in sorted(read)}
    seen = remote(Call({name: _at_least_float32(x.detach()) for name, x in inputs.items()}, {}))
    if seen.adapter_failed:
        raise SideLost(f"cannot compare with {remote.target}: {seen.raised}")
    return {
        output: with_gradients(
            measured.value.to(batch.mask.device),
            [(inputs[name], gradient) for name, gradient in measured.gradients.items()],
        )
        for output, measured in seen.outputs.items()
        if measured.finite
    }


def _at_least_float32(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.bfloat16, torch.float16) else tensor


def _twin_name(subject: Subject, output: str) -> str:
    """Stored with a witness, so it holds no version."""
    equalities = subject.target.equalities
    name = equalities[output].target
    return name if len(equalities) == 1 else f"{name}, for {output}"


def _loaded(theirs: Counterpart) -> Reference | None:
    try:
        # A worker of this run wrote it.
        return pickle.loads(theirs.reference) if theirs.reference else None
    except ImportError:
        return None


def _family(subject: Subject, theirs: Family, remote: RemoteSide) -> Family:
    def drawn_there(name: str, draw: Draw) -> Tensor:
        asked = name, draw.recipe, draw.domain, draw.tensors, draw.shared
        drawn, draw.shared = remote.run(draw_field, *asked)
        return drawn

    fields = [
        replace(spec, draw=partial(drawn_there, spec.name)) if spec.draw is elsewhere else spec
        for spec in theirs.fields
    ]
    if len(subject.target.claims) == 1:
        return replace(theirs, fields=fields)
    family = subject.target.family.having(*fields)
    return replace(family, recipes=list(dict.fromkeys([*family.recipes, *theirs.recipes])))


def _twin_only(subject: Subject, output: str, why: str) -> Subject:
    target = subject.target
    claims = {**target.claims, output: replace(target.claims[output], reference=None)}
    exempt = dict(target.exempt)
    waiting = len(target.twins) < len(target.equalities)
    if not waiting and all(claim.reference is None for claim in claims.values()):
        reason = f"{target.equalities[output].target} {why}, so `twin` alone compares the two"
        exempt |= dict.fromkeys((AgainstReference.check, *AgainstReference.also_judges), reason)
    return subject.having(claims=claims, exempt=exempt)


def held_to_the_upstream(
    subject: Subject, plan: Plan, check: Callable[[Subject, Plan], Checked]
) -> Checked:
    """Where a borrowed reference objects, the real upstream has the last word."""
    checked, findings = check(subject, plan), []
    for finding in checked.findings:
        output, witness = finding.output, finding.witness
        if output in subject.target.equalities and parse_probe(witness.probe) == AgainstReference():
            examiner = Examiner(subject, plan.device)
            trial = Trial(examiner, restore_case(subject, witness.case))
            verdicts = ThroughTwin(_twin_name(subject, output)).rerun(trial, output)
            found = next((each for each in verdicts if isinstance(each, Mismatch)), None)
            if found is None and ThroughTwin.check not in finding.checks:
                return held_to_the_upstream(_twin_only(subject, output, DEPARTS), plan, check)
            if found is not None and not finding.allowed_for:
                finding = replace(finding, summary=summarise(found, None, False))
        findings.append(finding)
    return replace(checked, findings=findings)
