"""The real search, one case at a time, with a fingerprint of everything that the target gave."""

from dataclasses import dataclass
from functools import partial

from rlparity.model.checks import SEVERITIES
from rlparity.worker.diagnosis.triage import CheckSearch
from rlparity.worker.rule.trial import Examiner, Trial
from rlparity.worker.sides.local import LocalSide

WHOLE_CALL = ""
"""Stands for an output's name where a call raised or wrote to its input."""


@dataclass(frozen=True)
class Failed:
    output: str
    check: str
    severity: str
    kind: str
    """An acceptance covers no failure of a kind that the pin does not have."""
    settings: frozenset

    def may_hide(self, other):
        """Whether a finding with this failure could take in the other one too."""
        return (
            (self.output, self.kind) == (other.output, other.kind)
            and SEVERITIES.index(self.severity) <= SEVERITIES.index(other.severity)
            and self.settings <= other.settings
        )


def planned_cases(subject, plan):
    """Each with whether it is examined thoroughly. The search calls the target to choose some."""
    search = CheckSearch(Examiner(subject, dtype=plan.dtype), plan)
    return [(build().case, thorough) for build, thorough in search.planned()]


class _Fingerprinting(LocalSide):
    prints: set

    def __call__(self, call):
        seen = super().__call__(call)
        how = (
            call.settings,
            call.split,
            call.omit_mask,
            call.watch_frozen,
            bool(call.twin),
            len(call.earlier),
        )
        asked = hash((repr(how), _hashed(call.tensors.values())))
        self.prints.add((WHOLE_CALL, asked, seen.raised is None, seen.refused, seen.modified))
        for output, each in seen.outputs.items():
            self.prints.add((output, asked, _hashed([each.value, *each.gradients.values()])))
        return seen


def _hashed(tensors):
    return hash(tuple(tensor.numpy(force=True).tobytes() for tensor in tensors))


class WatchedSearch(CheckSearch):
    def __init__(self, subject, plan):
        super().__init__(Examiner(subject, dtype=plan.dtype), plan)
        self.examiner.side = _Fingerprinting(subject)
        self.joint = None  # its calls depend on earlier cases, and so would their fingerprints

    def glance(self, case):
        """The fingerprints of a case's first call."""
        prints = self.examiner.side.prints = set()
        _ = Trial(self.examiner, case).base
        return prints

    def watch(self, case, thorough):
        """The fingerprints and the failures of one case."""
        prints = self.examiner.side.prints = set()
        mismatches = self.collect_one(partial(Trial, self.examiner, case), thorough)
        return prints, set(map(_failed, mismatches))


def _failed(mismatch):
    kind = "paper" if mismatch.probe.aside else min(mismatch.probe.reach(mismatch))
    settings = frozenset(mismatch.settings.items())
    return Failed(mismatch.output, mismatch.check, mismatch.severity, kind, settings)
