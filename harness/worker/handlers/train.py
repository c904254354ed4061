"""Training the toy policy with one target."""

from rlparity.model.toy import Trained, TrainToy
from rlparity.worker.evidence.toy_training import train_subject
from rlparity.worker.handlers.equal_to import subject_of
from rlparity.worker.sides.local import LocalSide
from rlparity.worker.targets.loading import Suite


def train_toy(suite: Suite, request: TrainToy) -> Trained:
    return train_subject(LocalSide(subject_of(suite, request.target)), request)
