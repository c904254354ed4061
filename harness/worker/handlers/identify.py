"""What a target computes: its claim if that holds, or else what a search finds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from rlparity.api import Claim
from rlparity.families import CRITIC, LOGITS, TOKENS
from rlparity.model.findings import Finding
from rlparity.model.requests import FileSource, IdentifyTarget, Identity
from rlparity.model.witness import Settings
from rlparity.references import GSPO, GSPOToken, Reference, Scaled
from rlparity.references.core.conventions import conventions, parts, with_convention, with_part
from rlparity.worker.checks.value import AgainstReference
from rlparity.worker.diagnosis.diagnose import diagnose
from rlparity.worker.diagnosis.votes import Evidence
from rlparity.worker.formulas.formula_search import FormulaSearch
from rlparity.worker.formulas.library import STARTS
from rlparity.worker.formulas.samples import CONFIRMING, FITTING, Sampler
from rlparity.worker.handlers.equal_to import subject_of
from rlparity.worker.rule.differ import Compares
from rlparity.worker.rule.trial import Examiner, Trial
from rlparity.worker.targets.loading import Suite
from rlparity.worker.targets.subject import Subject


def identify_target(suite: Suite, request: IdentifyTarget) -> list[Identity]:
    subject = subject_of(suite, request.target)
    return [identify_output(subject, o, request.settings, request.seed)[0] for o in subject.results]


def computes(subject: Subject, findings: Sequence[Finding]) -> str | None:
    """What the main output computes under the defaults. Searches only if the findings don't say."""
    output, claim = subject.main_output, subject.reference(subject.main_output, {})
    against = [
        finding
        for finding in findings
        if (finding.output, finding.settings, finding.severity) == (output, {}, "wrong")
        and {"runs", "value", "gradient"} & set(finding.checks)
    ]
    if claim is not None and all(finding.diagnosis for finding in against):
        return _except(claim, [finding.diagnosis or "" for finding in against])
    return identify_output(subject, output, {}, seed=0)[0].reference


def _except(reference: Reference, sentences: Sequence[str]) -> str:
    return f"{reference!r}, except: {' '.join(sentences)}" if sentences else repr(reference)


def identify_output(
    subject: Subject, output: str, settings: Settings, seed: int
) -> tuple[Identity, Settings]:
    """With the fields of the reference that fits, or else of the nearest."""
    if subject.target.trainer is not None:
        why = "a training step is too slow to search; name the function target of its loss"
        return Identity(output=output, reference=None, error=why), {}
    subject, seed = _with_every_field(subject), abs(seed)
    sampler = Sampler(Examiner(subject), output, subject.overrides(settings))
    claim = subject.reference(output, sampler.settings)
    fresh = sampler.draw(CONFIRMING, seed + 50, aim=claim)
    if 2 * len(fresh) <= len(CONFIRMING):
        return Identity(output=output, reference=None, error=_why_not(sampler, seed)), {}
    search = FormulaSearch(sampler, seed, (*STARTS, claim) if claim else STARTS)
    holds = claim is not None and not any(sampler.fails(claim, trial) for trial in fresh)
    found = claim if holds else search.find()
    remarks = []
    if left_out := len(CONFIRMING) - len(fresh):
        remarks.append(f"On {left_out} of {len(CONFIRMING)} cases it raises or is not finite.")
    if claim is not None:
        remarks.append("That is its claim." if holds else f"Its claim, {claim!r}, does not hold.")
    if found is None:
        near = [each for each in (claim, search.nearest) if each is not None]
        remarks += _near_miss(sampler, near, fresh, seed)
        identity = Identity(output=output, reference=None, remarks=remarks)
        return identity, conventions(near[0]) if near else {}
    varying = sampler.draw(FITTING, seed + 70, by_row=False)
    found = _most_general(sampler, found, varying) if not holds else found
    remarks += _limits(sampler, found, varying, seed)
    identity = Identity(output=output, reference=repr(found), cases=len(fresh), remarks=remarks)
    return identity, conventions(found)


def _with_every_field(subject: Subject) -> Subject:
    """A function with no claim may be a critic's loss, or read logits."""
    family = subject.target.family
    if not isinstance(subject.source, FileSource) or family.fields != TOKENS.fields:
        return subject
    return subject.having(family=family.having(*CRITIC.fields, *LOGITS.fields))


def _why_not(sampler: Sampler, seed: int) -> str:
    for recipe in CONFIRMING:
        seen = sampler.trial(replace(recipe, seed=seed)).base
        if seen.raised is not None:
            return f"it {seen.raised}" if seen.unfit else f"it raises {seen.raised}"
        if sampler.output not in seen.outputs:
            return "these settings do not give this output"
    return "it is not finite on most ordinary batches"


def _most_general(sampler: Sampler, found: Reference, varying: list[Trial]) -> Reference:
    """GSPO and GSPO-token agree wherever advantages are constant along a row."""
    for prefix, part in parts(found):
        if isinstance(part, GSPO | GSPOToken):
            by_token = with_part(found, prefix, GSPOToken(**conventions(part)))
            by_row = with_part(found, prefix, GSPO(**conventions(part)))
            fits = not any(sampler.fails(by_token, trial) for trial in varying)
            may_vary = not sampler.examiner.subject.domain.row_advantages
            return by_token if varying and fits and may_vary else by_row
    return found


def _limits(sampler: Sampler, found: Reference, varying: list[Trial], seed: int) -> Iterator[str]:
    if any(sampler.fails(found, trial) for trial in varying):
        yield "This holds only where advantages are constant along a row."
    paths = [k for k, v in conventions(found).items() if k.endswith("empty_rows") and v is None]
    empty = sampler.draw([replace(r, empty="rows") for r in FITTING], seed + 80) if paths else []
    fitting = []
    for choice in ("count", "skip"):
        reference = found
        for path in paths:
            reference = with_convention(reference, path, choice)
        if not any(sampler.fails(reference, trial) for trial in empty):
            fitting.append(choice)
    if not fitting:
        yield "It gives something else where a row has no valid token."
    elif len(fitting) == 1:
        yield f'A row with no valid token is taken as with empty_rows="{fitting[0]}".'


def _near_miss(
    sampler: Sampler, near: list[Reference], fresh: list[Trial], seed: int
) -> Iterator[str]:
    # The nearest may have a factor that only stands in for the fault.
    unscaled = [each.inner for each in near if isinstance(each, Scaled)]
    for reference in (*near, *unscaled):
        if sentences := _known_faults(sampler, reference, seed):
            yield f"It is {_except(reference, sentences)}"
            return
    for reference in near[-1:]:
        aspects: list[Compares] = ["value", "gradient"]
        value, gradient = (sum(not sampler.fails(reference, t, a) for t in fresh) for a in aspects)
        has_gradient = fresh[0].base.outputs[sampler.output].gradients
        both = f" and its gradient on {gradient}" if has_gradient else ""
        if max(value, gradient if both else 0) * 3 >= len(fresh):
            share = f"{value} of {len(fresh)} cases"
            yield f"The nearest, {reference!r}, gives its value on {share}{both}."


def _known_faults(sampler: Sampler, reference: Reference, seed: int) -> list[str]:
    """The diagnosis that `check` would give if this were the claim, if it explains everything."""
    subject, output = sampler.examiner.subject, sampler.output
    domain = replace(subject.domain, row_advantages=True)
    claims = {**subject.target.claims, output: Claim(reference)}
    examiner = Examiner(subject.having(claims=claims, domain=domain))

    def evidence(first_seed: int) -> Evidence:
        recipes = [replace(r, seed=first_seed + n) for n, r in enumerate(CONFIRMING[:8])]
        trials = [examiner.trial(recipe, sampler.settings) for recipe in recipes]
        return Evidence(output, trials, [AgainstReference()], ())

    fresh = cache(lambda: evidence(seed + 2000))
    causes = diagnose(evidence(seed + 1000), fresh)
    vote = None if causes is None else fresh().vote(causes)
    if causes is None or vote is None or not fresh().is_complete(vote):
        return []
    return [cause.sentence(reference) for cause in causes]
