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


CHECKS = {
    "runs": CheckInfo("wrong", "valid input and documented settings raise no exception"),
    "value": CheckInfo("wrong", "each claimed output equals the reference's"),
    "gradient": CheckInfo("wrong", "each claimed output's gradient equals the reference's"),
    "padding": CheckInfo("wrong", "width, side and filler of padding change nothing"),
    "split": CheckInfo("wrong", "micro-batches and ranks give the whole batch's loss and gradient"),
    "order": CheckInfo("wrong", "reordering rows or relabelling groups changes nothing"),
    "twin": CheckInfo("wrong", "two routes to one formula agree"),
    "purity": CheckInfo("wrong", "inputs stay unmodified, and a call ignores the calls before it"),
    "poison": CheckInfo("fragile", "NaN or infinity in a masked slot reaches nothing"),
    "empty": CheckInfo("fragile", "an empty row or batch gives a finite result or a ValueError"),
    "finite": CheckInfo(
        "fragile", "extreme log-ratios give finite results where the true ones fit"
    ),
    "ties": CheckInfo("fragile", "a group of equal rewards gets advantage 0"),
    "validation": CheckInfo("note", "a setting outside its range is refused"),
    "detach": CheckInfo("note", "no gradient reaches old or reference log-probs or advantages"),
    "layout": CheckInfo("wrong", "settings for speed or memory leave the gradient as it is"),
}


def table_order(check: str) -> int:
    return list(CHECKS).index(check)
