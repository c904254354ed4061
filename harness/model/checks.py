"""The checks, in the order that names a finding, and how much a failure of each weighs."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["wrong", "fragile", "note"]
SEVERITIES: tuple[Severity, ...] = ("wrong", "fragile", "note")


@dataclass(frozen=True)
class Check:
    severity: Severity
    holds_when: str


CHECKS = {
    "runs": Check("wrong", "valid input and documented settings raise no exception"),
    "value": Check("wrong", "each claimed output equals the reference's"),
    "gradient": Check("wrong", "each claimed output's gradient equals the reference's"),
    "padding": Check("wrong", "width, side and filler of padding change nothing"),
    "split": Check("wrong", "micro-batches and ranks give the whole batch's loss and gradient"),
    "order": Check("wrong", "reordering rows or relabelling groups changes nothing"),
    "twin": Check("wrong", "two routes to one formula agree"),
    "purity": Check("wrong", "inputs stay unmodified, and a call ignores the calls before it"),
    "poison": Check("fragile", "NaN or infinity in a masked slot reaches nothing"),
    "empty": Check("fragile", "an empty row or batch gives a finite result or a ValueError"),
    "finite": Check("fragile", "extreme log-ratios give finite results where the true ones fit"),
    "ties": Check("fragile", "a group of equal rewards gets advantage 0"),
    "validation": Check("note", "a setting outside its range is refused"),
    "detach": Check("note", "no gradient reaches old or reference log-probs or advantages"),
}


def table_order(check: str) -> int:
    return list(CHECKS).index(check)
