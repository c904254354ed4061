"""One call for several laws: a case reordered, repadded and poisoned at once.

If that changes nothing, each of them holds. If it does, each gets a call of its own, so every
mismatch still comes from its own probe.
"""

from collections.abc import Sequence
from dataclasses import replace

from rlparity.families.case import Measurement, Variant
from rlparity.model.witness import Settings
from rlparity.worker.probes.law import Law, difference, leak
from rlparity.worker.probes.probe import Probe
from rlparity.worker.rule.trial import Trial


class JointLaws:
    def __init__(self) -> None:
        self._failed_under: dict[type[Probe], list[Settings]] = {}

    def note_failure(self, trial: Trial, probe: Probe) -> None:
        """A law that is broken under these settings would spoil every joint call under them."""
        if not self._has_failed(trial, probe):
            self._failed_under.setdefault(type(probe), []).append(trial.case.settings)

    def holding(self, trial: Trial, probes: Sequence[Probe]) -> list[Law]:
        """Those of the probes that one call shows to hold, on every output."""
        laws = [each for each in probes if isinstance(each, Law) and self._may_join(trial, each)]
        if len(laws) < 2 or not all(each.finite for each in trial.base.outputs.values()):
            return []
        variant = _varied_at_once(trial, sorted(laws, key=lambda law: law.joins or 0))
        seen = trial.examiner.side(variant.call)
        if not any(
            difference(trial, output, (), variant, seen) or leak(trial, output, (), variant, seen)
            for output in trial.base.outputs
        ):
            return laws
        # It may have reached a logged metric, which the probe of such a law lets pass.
        for law in (law for law in laws if law.outputs != "all"):
            self.note_failure(trial, law)
        return []

    def _may_join(self, trial: Trial, law: Law) -> bool:
        joins = law.joins is not None and law.check not in trial.subject.target.exempt
        return joins and law.can_vary(trial) and not self._has_failed(trial, law)

    def _has_failed(self, trial: Trial, probe: Probe) -> bool:
        settings = trial.case.settings.items()
        return any(each.items() <= settings for each in self._failed_under.get(type(probe), ()))


def _varied_at_once(trial: Trial, laws: list[Law]) -> Variant:
    # A target that asks for another field here raises, and then gets the separate calls.
    needed = trial.domain.reads | trial.transform.labels | trial.base.read
    case = replace(trial.case, tensors={k: t for k, t in trial.case.tensors.items() if k in needed})
    variants = []
    for law in laws:
        variants.append(law.variant(case, trial.transform))
        case = replace(case, tensors=variants[-1].call.tensors)

    def restored(measured: Measurement) -> Measurement:
        for variant in reversed(variants):
            measured = variant.restored(measured)
        return measured

    return Variant("", case.call(may_refuse=True), restored)
