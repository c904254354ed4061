"""Fit, then confirm: a cause, a reference or a setting counts only if fresh cases bear it out."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from rlparity.families.case import Case

Candidate = TypeVar("Candidate")
ATTEMPTS = 6


def first_confirmed(
    candidates: Iterable[Candidate],
    counterexamples: Callable[[Candidate, int], Sequence[Case] | None],
    refit: Callable[[Candidate, Sequence[Case]], bool] = lambda *_: False,
) -> Candidate | None:
    """Each candidate already fits the cases that it was found on.

    `counterexamples` gives the fresh cases of an attempt on which it fails, or None if they tell
    too little. The smallest of them go to `refit`, which narrows down caps and thresholds, and
    says whether the candidate is worth another attempt.
    """
    for candidate in candidates:
        for attempt in range(1, ATTEMPTS + 1):
            failing = counterexamples(candidate, attempt)
            if failing is None:
                break
            if not failing:
                return candidate
            if not refit(candidate, sorted(failing, key=lambda case: case.mask.numel())[:2]):
                break
    return None
