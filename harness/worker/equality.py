"""A user's claim to equal an upstream's target.

The real upstream, in its own worker, becomes a twin of the user's function. Where the upstream
computes the reference that its adapter claims, the function claims that too, which brings the
aimed cases, the scale of rounding and the diagnosis.
"""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlparity.api import Claim, Equality, Outputs, Settings, Twin
from rlparity.families import FAMILIES, Batch, Draw, Family, Field, Tensors
from rlparity.model.findings import Finding
from rlparity.model.requests import AskUpstream, Checked, Plan, UpstreamReply
from rlparity.model.targets import Upstream
from rlparity.references import Reference
from rlparity.worker import outcomes, relay
from rlparity.worker.counterpart import Description
from rlparity.worker.listing import describe
from rlparity.worker.observe import Measurement
from rlparity.worker.pairs.pair import common_domain
from rlparity.worker.probes import failure_of
from rlparity.worker.search import check_subject
from rlparity.worker.sentences import summarise
from rlparity.worker.suite import Subject, Suite, SuiteError
from rlparity.worker.trial import Examiner, Failure, Trial
from rlparity.worker.witness import restore_case

AskHost = Callable[[AskUpstream], UpstreamReply]
AGAINST_REFERENCE = ("value", "gradient")


class UpstreamUnavailable(SuiteError):
    def __init__(self, upstream: Upstream) -> None:
        super().__init__(f"{upstream.name} {upstream.version} is unavailable: {upstream.reason}")
        self.upstream = upstream


class UpstreamLost(BaseException):
    """Not an Exception, which would be taken for one that the user's function raised."""


@dataclass(frozen=True)
class _Remote:
    equality: Equality
    ask_host: AskHost

    def ask(self, method: str, *arguments: object) -> Any:
        payload = relay.encode((self.equality, method, arguments))
        reply = self.ask_host(AskUpstream(upstream=self.equality.upstream, payload=payload))
        if isinstance(reply, Upstream):
            raise UpstreamUnavailable(reply)
        if isinstance(reply, str):
            raise SuiteError(f"cannot compare with {self.equality.target}: {reply}")
        return relay.decode(reply)

    def run(self, output: str, theirs: Description, batch: Batch, _: Settings) -> Outputs:
        inputs = {name: getattr(batch, name) for name in sorted(theirs.read)}
        try:
            seen = self.ask("measure", theirs.output, {k: x.detach() for k, x in inputs.items()})
        except SuiteError as error:
            raise UpstreamLost(str(error)) from None
        return {} if seen is None else {output: _differentiable(seen, inputs)}

    def draw(self, name: str, draw: Draw) -> Tensor:
        answer: tuple[Tensor, Tensors] = self.ask(
            "draw", name, draw.recipe, draw.domain, draw.tensors, draw.shared
        )
        drawn, draw.shared = answer
        return drawn


def _differentiable(seen: Measurement, inputs: dict[str, Tensor]) -> Tensor:
    """A tensor with that value, whose sum has those gradients."""
    mask = inputs["mask"]
    value: Tensor = seen.value.to(mask.device)
    carrier = mask.double() if value.dim() == 2 else torch.ones_like(value)
    for name, gradient in seen.gradients.items():
        x = inputs[name].double()
        zero = (gradient.to(mask.device) * (x - x.detach())).sum()
        value = value + zero * carrier / carrier.sum()
    return value


def bind(subject: Subject, ask_host: AskHost) -> Subject:
    """The subject with its upstreams as twins, on the inputs that they take."""
    for output, equality in subject.target.equalities.items():
        remote, target = _Remote(equality, ask_host), subject.target
        theirs: Description = remote.ask("describe", output)
        reference = _loaded(theirs.reference)
        given = ", ".join(f"{name}={value!r}" for name, value in equality.settings.items())
        basis = f"it claims to equal {equality.target} {theirs.version}"
        claim = Claim(reference, basis=f"{basis} with {given}" if given else basis)
        twin = Twin(_twin_name(subject, output), partial(remote.run, output, theirs))
        target = replace(
            target,
            claims={**target.claims, output: claim},
            twins=[*target.twins, twin],
            family=_family(subject, theirs, remote),
            domain=common_domain(subject.domain, theirs.domain),
            exempt={
                **{k: why for k, why in theirs.exempt.items() if k != "twin"},
                **target.exempt,
            },
        )
        subject = replace(subject, target=target)
        if reference is None:
            subject = _twin_only(subject, output, theirs.why_no_reference)
    return subject


def _twin_name(subject: Subject, output: str) -> str:
    """Stored with a witness, so it holds no version."""
    equalities = subject.target.equalities
    name = equalities[output].target
    return name if len(equalities) == 1 else f"{name}, for {output}"


def _loaded(pickled: bytes | None) -> Reference | None:
    try:
        return pickle.loads(pickled) if pickled else None  # A worker of this run wrote it.
    except ImportError:
        return None


def _family(subject: Subject, theirs: Description, remote: _Remote) -> Family:
    fields = [
        FAMILIES[spec[0]].by_name[spec[1]]
        if isinstance(spec, tuple)
        else Field(draw=partial(remote.draw, spec["name"]), **spec)
        for spec in theirs.fields
    ]
    if len(subject.target.claims) == 1:
        return Family(theirs.family, fields, theirs.recipes)
    family = subject.target.family.having(*fields)
    return replace(family, recipes=list(dict.fromkeys([*family.recipes, *theirs.recipes])))


def _twin_only(subject: Subject, output: str, why: str) -> Subject:
    target = subject.target
    claims = {**target.claims, output: replace(target.claims[output], reference=None)}
    exempt = dict(target.exempt)
    waiting = len(target.twins) < len(target.equalities)
    if not waiting and all(claim.reference is None for claim in claims.values()):
        reason = f"{target.equalities[output].target} {why}, so `twin` alone compares the two"
        exempt |= dict.fromkeys(AGAINST_REFERENCE, reason)
    return replace(subject, target=replace(target, claims=claims, exempt=exempt))


def check_equalities(suite: Suite, target_id: str, plan: Plan) -> Checked:
    declared = suite.declared(target_id)
    try:
        return _checked(suite.subject(target_id), plan)
    except (SuiteError, UpstreamLost) as error:
        results = outcomes.errors(declared.id, declared.version, str(error))
        missing = [error.upstream] if isinstance(error, UpstreamUnavailable) else []
        return Checked(info=describe(declared), results=results, findings=[], unavailable=missing)


def _checked(subject: Subject, plan: Plan) -> Checked:
    checked, findings = check_subject(subject, plan), []
    for finding in checked.findings:
        if finding.witness.probe == "reference" and finding.output in subject.target.equalities:
            trial, failure = _against_upstream(subject, plan, finding)
            if failure is None and "twin" not in finding.checks:
                # The reference objects to something on which the upstream itself does not.
                why = "departs from its own reference"
                return _checked(_twin_only(subject, finding.output, why), plan)
            if failure is not None and not finding.allowed_for:
                summary = summarise(trial, finding.output, failure, None, False)
                finding = replace(finding, summary=summary)
        findings.append(finding)
    return replace(checked, findings=findings)


def _against_upstream(
    subject: Subject, plan: Plan, finding: Finding
) -> tuple[Trial, Failure | None]:
    trial = Trial(Examiner(subject, plan.device), restore_case(subject, finding.witness.case))
    probe = f"twin:{_twin_name(subject, finding.output)}"
    return trial, failure_of("twin", trial, probe, finding.output)
