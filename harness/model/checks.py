"""The table of checks. Each runs from the file of its name in `worker/checks/`.

The order names a finding, and so is part of its id: a new check goes last.
"""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["wrong", "fragile", "note"]
SEVERITIES: tuple[Severity, ...] = ("wrong", "fragile", "note")


@dataclass(frozen=True)
class CheckInfo:
    severity: Severity
    holds_when: str
    fails_as: str = "It fails a check."
    """The title of a finding that has no diagnosis."""
    follows: tuple[str, ...] = ()
    """Where one of these fails under the same settings, it only tells more of that fault."""


CHECKS = {
    "runs": CheckInfo(
        "wrong",
        "valid input and documented settings raise no exception",
        "Valid input gives a result that is not finite.",
    ),
    "value": CheckInfo(
        "wrong",
        "each claimed output equals the reference's",
        "Its value differs from the formula's.",
    ),
    "gradient": CheckInfo(
        "wrong",
        "each claimed output's gradient equals the reference's",
        "Its gradient differs from the formula's.",
    ),
    "padding": CheckInfo(
        "wrong",
        "width, side and filler of padding change nothing",
        "The result depends on padding.",
    ),
    "split": CheckInfo(
        "wrong",
        "micro-batches and ranks give the whole batch's loss and gradient",
        "The result depends on how the batch is split.",
    ),
    "order": CheckInfo(
        "wrong",
        "reordering rows or relabelling groups changes nothing",
        "The result depends on the order of rows or the groups' ids.",
    ),
    "twin": CheckInfo(
        "wrong", "two routes to one formula agree", "Two routes to one formula disagree."
    ),
    "purity": CheckInfo(
        "wrong",
        "inputs stay unmodified, and a call ignores the calls before it",
        "A call changes its input, or the next call's result.",
    ),
    "poison": CheckInfo(
        "fragile",
        "NaN or infinity in a masked slot reaches nothing",
        "NaN or infinity in a masked slot reaches the result.",
    ),
    "empty": CheckInfo(
        "fragile",
        "an empty row or batch gives a finite result or a ValueError",
        "An empty row or batch gives NaN, or crashes it.",
    ),
    "finite": CheckInfo(
        "fragile",
        "extreme log-ratios give finite results where the true ones fit",
        "An extreme log-ratio overflows where the true result is finite.",
    ),
    "ties": CheckInfo(
        "fragile",
        "a group of equal rewards gets advantage 0",
        "A group of equal rewards gets an advantage other than 0.",
    ),
    "validation": CheckInfo(
        "note", "a setting outside its range is refused", "A setting outside its range is accepted."
    ),
    "detach": CheckInfo(
        "note",
        "no gradient reaches old or reference log-probs or advantages",
        "Gradient reaches an input that the caller must remember to detach.",
    ),
    "layout": CheckInfo(
        "wrong",
        "settings for speed or memory leave the gradient as it is",
        "A setting for speed or memory changes the gradient.",
    ),
    "effect": CheckInfo(
        "wrong",
        "a setting that the formula depends on changes the result",
        "A setting that the formula depends on has no effect.",
        follows=("value", "gradient"),
    ),
    "steps": CheckInfo(
        "wrong",
        "over consecutive calls, state follows the reference's",
        "Over consecutive calls, its state departs from the formula's.",
    ),
    "monotone": CheckInfo(
        "wrong",
        "a higher reward, or under a length penalty a shorter response, never lowers an advantage",
        "A better rollout gets a lower advantage.",
        follows=("value",),
    ),
    "filler": CheckInfo(
        "fragile",
        "finite input leaves a result's masked slots finite",
        "A masked slot of the result is not finite, so multiplying by the mask gives NaN.",
    ),
}
SEVERITY_MEANS: dict[Severity, str] = {
    "wrong": "On input that training meets, it computes other than what it says, or crashes.",
    "fragile": "It breaks only on rare input, such as an empty row or NaN in the padding.",
    "note": "Worth knowing, but the gradient that training gets is as documented.",
}


def table_order(check: str) -> int:
    return list(CHECKS).index(check)
