"""The real search, one case at a time, with a fingerprint of everything that the target gave."""

import random
from dataclasses import dataclass

from rlparity.model.checks import SEVERITIES
from rlparity.worker.observe import Observer
from rlparity.worker.search import Search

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


class _Fingerprinting(Observer):
    prints: set

    def __call__(self, call, *arguments, **keywords):
        seen = super().__call__(call, *arguments, **keywords)
        how = call.settings, call.split, call.omit_mask, call.watch_frozen, bool(call.twin)
        asked = hash((repr(how), _hashed(call.tensors.values())))
        self.prints.add((WHOLE_CALL, asked, seen.raised is None, seen.refused, seen.modified))
        for output, each in seen.outputs.items():
            self.prints.add((output, asked, _hashed([each.value, *each.gradients.values()])))
        return seen


def _hashed(tensors):
    return hash(tuple(tensor.numpy(force=True).tobytes() for tensor in tensors))


class WatchedSearch(Search):
    def __init__(self, subject, plan):
        super().__init__(subject, plan)
        self.examiner.observe = _Fingerprinting(subject)
        self.joint = None  # its calls depend on earlier cases, and so would their fingerprints
        self.planned = list(self._cases())

    def glance(self, number):
        """The fingerprints of a case's first call."""
        prints = self.examiner.observe.prints = set()
        random.seed(number)
        _ = self.planned[number][0]().base
        return prints

    def examine(self, number):
        """The fingerprints and the failures of one case."""
        prints = self.examiner.observe.prints = set()
        self.sightings.clear()
        random.seed(number)
        self._examine(*self.planned[number])
        return prints, {_failed(s) for each in self.sightings.values() for s in each}


def _failed(sighting):
    kind = {"gradient": "value"}.get(sighting.check, sighting.check)
    kind = "paper" if sighting.probe == "paper" else kind
    settings = frozenset(sighting.settings.items())
    return Failed(sighting.output, sighting.check, sighting.severity, kind, settings)
