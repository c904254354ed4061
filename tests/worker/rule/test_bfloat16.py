"""Checking in bfloat16."""

import pytest
import torch
from in_process import check, outcomes, wrong
from quality.correct_losses import CORRECT
from quality.faulty_losses import FAULTY
from quality.loss_parts import GSPO_CLAIM, ppo_claim, ppo_terms, row_means, surrogate, token_mean

import rlparity
from rlparity.model.requests import EarlierFault
from rlparity.model.witness import StoredCase


@pytest.mark.parametrize(
    "name",
    [
        "ppo_min_summed",
        "ppo_from_probabilities",
        "kl_k3_exp_rows_with_empty",
        "accumulated_with_token_weights",
        "dppo",
        "dpo_from_sequence_log_probs",
        "clipped_value_loss",
        "grpo_by_group",
        "unclaimed_whitened_ppo",
    ],
)
def test_the_correct_losses_that_round_the_most_pass(name):
    checked = check(CORRECT[name], cases=0, dtype="bfloat16")
    assert (wrong(checked), outcomes(checked)["runs"]) == ([], "pass")


def test_a_fault_is_still_caught_and_named():
    (finding,) = wrong(check(FAULTY["mean_over_padding"].function, cases=0, dtype="bfloat16"))
    assert "padded size" in finding.diagnosis
    assert finding.witness.case.dtype == "bfloat16"


def test_a_ratio_that_is_added_to_a_log_prob_and_taken_off_again_is_lost_in_bfloat16():
    @rlparity.target(GSPO_CLAIM)
    def cancelled_first(b):
        log_s = row_means(b.logp - b.old_logp, b.mask).detach()[:, None]
        log_s = log_s + (b.logp - b.logp.detach())
        return row_means(surrogate(log_s.exp(), b.advantages, 3e-4, 4e-4), b.mask).mean()

    # The row's ratio is e^0.125, so both tokens are clipped; but 0.125 - 64 rounds to -64.
    batch = {"logp": [[-64, -1]], "old_logp": [[-64, -1.25]], "advantages": [[1, 1]]}
    case = StoredCase(
        batch=batch | {"mask": [[True, True]]},
        dtype="bfloat16",
        settings={},
        pad=[0, 1],
        split=[[[0]]],
        seed=0,
    )
    plan = {"cases": 0, "dtype": "bfloat16", "earlier": [EarlierFault(case=case)]}
    assert wrong(check(cancelled_first, **plan)) == []
    assert wrong(check(CORRECT["gspo_by_token"], **plan))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_the_target_sees_no_other_dtype(dtype):
    seen = set()

    @rlparity.target(ppo_claim())
    def loss(b):
        seen.update({b.logp.dtype, b.advantages.dtype})
        return 2 * token_mean(ppo_terms(b), b.mask)

    assert wrong(check(loss, cases=2, dtype=dtype))
    assert seen == {getattr(torch, dtype)}


def test_a_target_of_another_dtype_is_not_reached():
    target = rlparity.target(domain=rlparity.Domain(dtype="float64"))(lambda b: b.logp.sum())
    checked = check(target, cases=0, dtype="bfloat16")
    assert set(outcomes(checked).values()) == {"not_reached"}
    assert "float64 only" in checked.results[0].reason
