"""A saved batch as a source of trials."""

import math

import torch

from rlparity.families.case import Case
from rlparity.model.recipe import ORDINARY_LOG_RATIO
from rlparity.model.witness import Settings
from rlparity.worker.cases.saved import SavedBatch, Unfit
from rlparity.worker.cases.schedule import fixed_recipes
from rlparity.worker.probes.probe import Effort
from rlparity.worker.rule.trial import Examiner, Input, Trial
from rlparity.worker.search.table import examine
from rlparity.worker.targets.subject import Subject


def fields_needed(subject: Subject, device: str, settings: Settings) -> set[str]:
    """What the target and its references read under these settings, on a generated case."""
    if subject.target.trainer is not None:
        raise Unfit("a step needs token ids of its own tiny model, which a saved batch lacks")
    trial = Examiner(subject, device).trial(fixed_recipes(subject)[0], settings)
    list(examine(trial, Effort.SAMPLE))
    predictions = filter(None, map(trial.predicted, subject.target.claims))
    read = trial.examiner.side.read | subject.domain.reads
    return read.union(*(each.read for each in predictions)) - {"mask"}


def trials_of(
    examiner: Examiner, batch: SavedBatch, names: set[str], settings: Settings
) -> list[Trial]:
    """The batch as it is; then, if a few tokens keep the rest from being judged, moved."""
    trial = Trial(examiner, batch.case(examiner.subject, names, settings, examiner.dtype))
    moved = _judgeable(trial)
    return [trial] if moved is None else [trial, Trial(examiner, moved)]


def _judgeable(trial: Trial) -> Case | None:
    """One extreme log-ratio, or one token on a jump, would excuse the whole batch's value."""
    if trial.input is Input.EXTREME:
        return trial.transform.tamed(trial.case, ORDINARY_LOG_RATIO - 1)
    small = trial.examiner.kept_trial(fixed_recipes(trial.subject)[0], trial.case.settings)
    on_small = {output: small.predicted(output) for output in trial.subject.target.claims}
    jumping = [name for name, each in on_small.items() if each and each.jump_distance < math.inf]
    band = trial.ruler.tolerance.edge_band
    near = [
        predicted.kink_distance <= band
        for predicted in map(trial.predicted, jumping)
        if predicted and predicted.kink_distance is not None and predicted.jump_distance <= band
    ]
    if not near:
        return None
    return trial.transform.nudged(trial.case, min(100 * band, 1), torch.stack(near).any(0))
