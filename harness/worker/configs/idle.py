"""Which of the keys that a user set leave their run's gradient as it is."""

from collections.abc import Sequence

from rlparity.model.witness import Settings
from rlparity.worker.cases.schedule import RICH, fixed_recipes
from rlparity.worker.checks.effect import Effect
from rlparity.worker.rule.trial import Examiner, Trial

OF_A_STEP = 2


def idle_settings(examiner: Examiner, own: Settings) -> list[str]:
    subject = examiner.subject
    recipes = fixed_recipes(subject)[: OF_A_STEP if subject.target.trainer else RICH]
    trials = [examiner.kept_trial(each, own) for each in recipes]
    return [name for name in (subject.run.given if subject.run else ()) if _is_idle(name, trials)]


def _is_idle(name: str, trials: Sequence[Trial]) -> bool:
    """That no case moves is not enough, for a bound may lie beyond them all.

    Either the formula does not have the setting, or only a ratio other than 1 makes it act.
    """
    probe, first = Effect(name), trials[0]
    subject, own = first.subject, first.case.settings
    output, others = subject.main_output, probe.otherwise(subject, own)
    # To switch something off is meant to have no effect.
    is_off = not own.get(name, subject.defaults[name])
    if is_off or others is None or subject.run is None:
        return False
    # Where no formula fixes the run's scale, the one that does has the same other terms.
    scale = {} if subject.reference(output, own) else subject.run.suited
    if subject.reference(output, own | scale) is None:
        return False
    if not any(subject.depends(each, own | scale, others | scale) for each in subject.results):
        return all(probe.moves(each, output) is False for each in trials)
    if not (first.is_step and subject.run.shape.on_policy and name in own):
        return False
    moved = next((each for each in trials if probe.moves(each, output)), None)
    fresh = moved and Trial(moved.examiner, moved.transform.on_policy(moved.case))
    return fresh is not None and probe.moves(fresh, output) is False
