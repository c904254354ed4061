"""The search for an explanation that reproduces a target's numbers."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal

from rlparity.causes import formula, inputs, plain_causes, scale, terms
from rlparity.causes.cause import Cause, Explanation
from rlparity.worker.diagnosis.dissection import MOST_TOKENS, is_beyond_any_loss
from rlparity.worker.diagnosis.numbers import fitted, fitted_factors, value_fits, values
from rlparity.worker.diagnosis.votes import Evidence, Vote
from rlparity.worker.rule.trial import Trial
from rlparity.worker.search.fit import first_confirmed

LEAST_VOTES = 3
MOST_PAIRS = 250
Reach = Literal["known", "singles", "pairs"]
"""How far the search goes: the causes given, each of the library's, or pairs of those too."""


def diagnose(
    evidence: Evidence,
    fresh: Callable[[], Evidence],
    known: Sequence[Explanation] = (),
    reach: Reach = "pairs",
    witnessed: Collection[Explanation] = (),
) -> Explanation | None:
    """One cause or two, beyond those allowed for, confirmed on fresh cases.

    Those `witnessed` are accepted and still explain their witness. They need no majority of the
    cases, which may be those of a second fault.
    """
    if not evidence.telling:
        return None
    found = first_confirmed(
        _fitting(evidence, known, reach, witnessed),
        lambda each, _: [] if _holds(fresh(), *each, known, witnessed) else None,
    )
    return found and found[0]


def _fitting(
    evidence: Evidence,
    known: Sequence[Explanation],
    reach: Reach,
    witnessed: Collection[Explanation],
) -> Iterator[tuple[Explanation, Vote]]:
    """Those that account for all the evidence; then those that account for much of it."""
    partial: list[tuple[Explanation, Vote]] = []
    tried: set[Explanation] = set()
    for causes in _candidates(evidence, known, reach, lambda: bool(partial)):
        if causes in tried:
            continue
        tried.add(causes)
        vote = evidence.vote(causes) if evidence.may_mend(causes) else None
        if vote is None:
            continue
        if evidence.is_complete(vote):
            yield causes, vote
        # A fitted number can bend to one check, so it has to account for whole cases.
        is_fitted = any(isinstance(x, float) for x in causes[0].stored().parameters.values())
        votes = replace(vote, checks=Counter()) if is_fitted and causes not in known else vote
        if len(causes) == 1 and (causes in witnessed or evidence.is_convincing(votes, LEAST_VOTES)):
            partial.append((causes, vote))
    yield from sorted(
        partial,
        key=lambda each: (each[0] not in witnessed, each[0] not in known, -each[1].checks.total()),
    )


def _holds(
    fresh: Evidence,
    causes: Explanation,
    earlier: Vote,
    known: Collection[Explanation],
    witnessed: Collection[Explanation],
) -> bool:
    vote = fresh.vote(causes)
    if vote is None or causes in witnessed:
        return vote is not None
    if not fresh.failures:
        # A rare fault may not show again; then it must have been seen often enough before.
        # An accepted one was, in the run that found it, and now its witness may fail alone.
        return causes in known or max(earlier.checks.values()) >= LEAST_VOTES
    return fresh.is_convincing(vote, 1)


def _candidates(
    evidence: Evidence, known: Sequence[Explanation], reach: Reach, have_partial: Callable[[], bool]
) -> Iterator[Explanation]:
    """The simplest first."""
    output, allowed = evidence.output, evidence.allowed
    yield from known
    if reach == "known":
        return
    trial = evidence.telling[0].trial
    reference = trial.subject.reference(output, trial.case.settings)
    predicted = trial.predicted(output, allowed)
    if reference is None or predicted is None:
        causes = (*scale.MICRO_BATCHES, *scale.EXTRA_FACTORS)
        yield from ((cause,) for cause in causes if not cause.needs_reference)
        return
    singles = plain_causes(
        reference,
        predicted.read,
        frozenset([*trial.case.tensors, *(spec.name for spec in trial.family.derived)]),
        in_micro_batches=trial.subject.target.run_step is not None or trial.is_step,
        along_rows=predicted.weights is None and predicted.value.dim() == 2,
    )
    if _has_ranks_and_no_micro_batches(evidence):
        singles.sort(key=lambda cause: cause not in scale.OF_RANKS)
    yield from ((cause,) for cause in singles if cause not in allowed)
    fitted_to = "gradient" if trial.subject.is_update(output) else "value"
    off = [s.trial for s in evidence.samples if fitted_to in s.failed]
    if off and fitted_to == "gradient" and is_beyond_any_loss(off[0], allowed):
        return
    numbers = [*terms.term_weights(reference), *formula.numeric_conventions(reference)]
    for index, trial in enumerate(off[:2]):
        yield from ((cause,) for cause in fitted_factors(trial, output, allowed))
        for make in numbers if index else [*numbers, *inputs.caps(predicted.read)]:
            yield from ((cause,) for cause in fitted(make, trial, output, allowed))
    # Each pair costs a backward pass through the model, and long rows make that slow.
    if reach == "pairs" and off and not (trial.is_step and off[0].tokens > MOST_TOKENS):
        yield from _pairs(singles, off, output, allowed, have_partial())


def _has_ranks_and_no_micro_batches(evidence: Evidence) -> bool:
    """Then a fault of either gives the same numbers."""
    trainer = evidence.samples[0].trial.subject.target.trainer
    if trainer is None or trainer.micro_batches:
        return False
    return all(len(rank) == 1 for s in evidence.samples for rank in s.trial.base.ran_as or [])


def _pairs(
    singles: list[Cause], off: list[Trial], output: str, allowed: Explanation, have_partial: bool
) -> Iterator[Explanation]:
    trial, other = off[0], off[-1]
    effective = _with_an_effect(singles, trial, output, allowed)
    for cause in effective:
        for factor in fitted_factors(trial, output, (*allowed, cause)):
            if value_fits(other, output, (*allowed, cause, factor)):
                yield cause, factor
    if have_partial:
        return  # that cause is allowed for, and the search for the rest starts again
    for pair in list(combinations(effective, 2))[:MOST_PAIRS]:
        if value_fits(trial, output, allowed + pair):
            yield pair


def _with_an_effect(
    singles: list[Cause], trial: Trial, output: str, allowed: Explanation
) -> list[Cause]:
    """One cause for each different value that they predict on this case."""
    distinct: dict[str, Cause | None] = {}
    for cause in (None, *singles):
        found = values(trial, output, allowed if cause is None else (*allowed, cause))
        if found is not None and bool(found[1].isfinite().all()):
            distinct.setdefault(f"{float(found[1].abs().sum()):.9g}", cause)
    return [cause for cause in distinct.values() if cause is not None]
