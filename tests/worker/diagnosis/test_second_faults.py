"""A first fault with a known cause hides no second, even one that spoils most cases."""

from in_process import check, wrong
from quality.loss_parts import ppo_claim, ppo_terms, token_mean

import rlparity


def test_another_output_shows_the_first_fault_alone():
    @rlparity.target({"both": ppo_claim(), "first": ppo_claim()})
    def losses(batch):
        doubled = 2 * token_mean(ppo_terms(batch), batch.mask)
        has_odd_size = len(batch.mask) > 1 and batch.mask.shape[1] > 1
        return {
            "both": doubled * (1 + 0.1 * has_odd_size * doubled.detach().sin()),
            "first": doubled,
        }

    first, second = (f for f in wrong(check(losses, cases=0)) if f.output == "both")
    assert "2 times" in first.diagnosis
    assert (second.allowed_for, second.diagnosis) == ([first.id], None)
