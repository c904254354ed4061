"""What a trial keeps when the target's code has changed."""

import pytest
from in_process import subject_of
from quality.loss_parts import ppo_claim, ppo_terms, token_mean

import rlparity
from rlparity.model.recipe import Recipe
from rlparity.worker.rule.trial import Examiner


@pytest.mark.parametrize(("empty", "is_kept"), [("none", True), ("rows", False)])
def test_afresh_it_calls_the_target_again_and_keeps_only_what_the_target_has_no_say_in(
    empty, is_kept
):
    factor = [1.0]

    @rlparity.target(ppo_claim())
    def loss(batch):
        return factor[0] * token_mean(ppo_terms(batch), batch.mask)

    trial = Examiner(subject_of(loss)).trial(Recipe(rows=4, empty=empty), {})
    before, predicted = trial.base.outputs["loss"].value, trial.predicted("loss")
    factor[0] = 2.0

    fresh = trial.afresh(trial.examiner)

    assert float(fresh.base.outputs["loss"].value) == pytest.approx(2 * float(before)) != 0
    assert (fresh.predicted("loss") is predicted) == is_kept
