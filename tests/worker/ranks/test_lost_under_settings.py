"""A step is run under many settings, so the error of a lost rank says which."""

import pytest
from in_process import subject_of

from rlparity.api import Claim, Option, Target, Trainer, training
from rlparity.model.recipe import Recipe
from rlparity.worker.cases.generate import build_case
from rlparity.worker.ranks.group import RankLost
from rlparity.worker.sides import step


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "^rank 1 hangs$"), ({"packed": True}, "^with packed=True, rank 1 hangs$")],
)
def test_the_message_names_those_that_are_not_the_defaults(monkeypatch, settings, message):
    def hang(*_):
        raise RankLost("rank 1 hangs")

    monkeypatch.setattr(step, "run_in_ranks", hang)
    fields = {"claims": {"loss": Claim()}, "options": {"packed": Option(False, [True])}}
    subject = subject_of(Target(**training(Trainer(step=hang)), **fields))
    with pytest.raises(RankLost, match=message):
        step.StepCalls(subject)(build_case(subject, Recipe(), settings).call())
