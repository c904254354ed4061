"""One call for several laws: a case reordered, repadded and poisoned at once.

If that changes nothing, each of them holds. If it does, each gets a call of its own, so every
failure still comes from its own probe.
"""

from dataclasses import replace

from rlparity.model.witness import Settings
from rlparity.worker import variants
from rlparity.worker.invariance import difference
from rlparity.worker.laws import APPLIES
from rlparity.worker.trial import Trial
from rlparity.worker.variants import Variant


class JointLaws:
    def __init__(self) -> None:
        self._failed_under: dict[str, list[Settings]] = {}

    def note_failure(self, trial: Trial, probe: str) -> None:
        """A law that is broken under these settings would spoil every joint call under them."""
        law = probe.partition(":")[0]
        if not self._has_failed(trial, law):
            self._failed_under.setdefault(law, []).append(trial.case.settings)

    def holding(self, trial: Trial, probes: list[str]) -> list[str]:
        """Those of the probes that one call shows to hold, on every output."""
        joined = [probe for probe in probes if self._may_join(trial, probe.partition(":")[0])]
        if len(joined) < 2 or not all(each.finite for each in trial.base.outputs.values()):
            return []
        variant = _varied_at_once(trial, joined)
        outputs = trial.examiner.observe(variant.call, may_refuse=True).outputs
        ruler = replace(trial.ruler, mask=variant.call.mask)
        if all(
            name in outputs
            and difference(trial, name, (), variant, outputs[name]) is None
            and ruler.leaking_gradient(outputs[name], None) is None
            for name in trial.base.outputs
        ):
            return joined
        # Poison may reach a logged metric, which its own probe lets pass.
        self.note_failure(trial, "poison")
        return []

    def _may_join(self, trial: Trial, law: str) -> bool:
        applies = law in APPLIES and APPLIES[law](trial)
        exempt = law in trial.subject.target.exempt
        return applies and not exempt and not self._has_failed(trial, law)

    def _has_failed(self, trial: Trial, law: str) -> bool:
        settings = trial.case.settings.items()
        return any(each.items() <= settings for each in self._failed_under.get(law, ()))


def _varied_at_once(trial: Trial, probes: list[str]) -> Variant:
    # A target that asks for another field here raises, and then gets the separate calls.
    needed = {"mask", "group"} | trial.base.read
    case = replace(trial.case, tensors={k: t for k, t in trial.case.tensors.items() if k in needed})
    joint = Variant("", trial.base.call)
    if "order" in probes:
        joint = variants.reordered(case, trial.family, trial.domain)
        case = replace(case, tensors=joint.call.tensors)
    if "padding" in probes:
        joint = replace(
            variants.repadded(case, trial.family, trial.domain), rows_back=joint.rows_back
        )
        case = replace(case, tensors=joint.call.tensors)
    for _, name, value in (probe.split(":") for probe in probes if probe.startswith("poison")):
        joint = replace(joint, call=variants.poisoned(case, name, float(value)).call)
    return joint
