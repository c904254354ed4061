import math

import pytest
from reference_cases import finite_differences, gradient, random_case, value, with_ratios

from rlparity.references import CISPO, GMPO, GSPO, PPO, GSPOToken
from rlparity.references.policy.sequence import CappedGSPOToken, SequenceRatio

CLIP = {"clip_low": 0.2, "clip_high": 0.2}


def test_gspo_ratios_that_cancel_are_not_clipped():
    case = with_ratios([[0.5, 2.0]], [1.0])
    assert value(GSPO(**CLIP), case) == pytest.approx(-1.0)
    assert gradient(GSPO(**CLIP), case) == pytest.approx([-0.5, -0.5])


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss", "slope"),
    [(2.0, 1.0, -1.2, 0.0), (2.0, -1.0, 2.0, 1.0), (0.5, 1.0, -0.5, -0.25), (0.5, -1.0, 0.8, 0.0)],
)
def test_gspo_clips_on_one_side_by_the_sign_of_the_advantage(ratio, advantage, loss, slope):
    case = with_ratios([[ratio, ratio]], [advantage])
    assert value(GSPO(**CLIP), case) == pytest.approx(loss)
    assert gradient(GSPO(**CLIP), case) == pytest.approx([slope, slope])


def test_gspo_weighs_rows_alike_whatever_their_length():
    assert value(GSPO(**CLIP), with_ratios([[1.0] * 3, [1.0]], [1.0, -1.0])) == pytest.approx(0.0)


@pytest.mark.parametrize("seed", range(3))
def test_gspo_token_equals_gspo_on_rows_of_unequal_length(seed):
    case = random_case((3, 1, 5, 2, 1, 2), seed, row_advantages=True)
    assert value(GSPOToken(**CLIP), case) == pytest.approx(value(GSPO(**CLIP), case))
    assert gradient(GSPOToken(**CLIP), case) == pytest.approx(gradient(GSPO(**CLIP), case))


def test_gspo_token_gives_each_token_the_gradient_of_its_own_advantage():
    case = with_ratios([[1.21, 1.0]], [[2.0, -4.0]])
    assert gradient(GSPOToken(**CLIP), case) == pytest.approx([-1.1, 2.2])


@pytest.mark.parametrize("loss", [GSPO, GSPOToken, PPO, GMPO])
def test_on_policy_the_sequence_losses_have_the_gradient_of_grpo(loss):
    case = with_ratios([[1.0] * 3, [1.0]], [3.0, -1.0])
    reference = loss(**CLIP, aggregation="seq_mean_token_mean")
    assert gradient(reference, case) == pytest.approx([-0.5, -0.5, -0.5, 0.5])


def test_gmpo_clips_each_log_ratio_before_the_mean():
    gmpo = GMPO(clip_low=0.3, clip_high=0.4)
    favoured, shunned = (with_ratios([[math.e, 1 / math.e]], [sign]) for sign in (1.0, -1.0))
    assert value(gmpo, favoured) == pytest.approx(-math.exp((0.4 - 1) / 2))
    assert gradient(gmpo, favoured) == pytest.approx([0, -math.exp((0.4 - 1) / 2) / 2])
    assert value(gmpo, shunned) == pytest.approx(math.exp((1 - 0.3) / 2))


@pytest.mark.parametrize("reference", [GSPO(**CLIP), GMPO(**CLIP)], ids=repr)
def test_gradients_match_finite_differences(reference):
    case = random_case(row_advantages=True)
    assert gradient(reference, case) == pytest.approx(finite_differences(reference, case), abs=1e-7)


def test_ppo_on_the_sequence_ratio_is_gspo():
    case = random_case(row_advantages=True)
    wrapped = SequenceRatio(inner=PPO(**CLIP, aggregation="seq_mean_token_mean"))
    assert value(wrapped, case) == pytest.approx(value(GSPO(**CLIP), case))
    assert gradient(wrapped, case) == pytest.approx(
        finite_differences(GSPO(**CLIP), case), abs=1e-7
    )


def test_cispo_on_the_sequence_ratio_weighs_every_token_alike():
    wrapped = SequenceRatio(inner=CISPO(clip_high=4.0, aggregation="token_sum"))
    assert gradient(wrapped, with_ratios([[1.0, 9.0]], [1.0])) == pytest.approx([-3.0, -3.0])


def test_capped_gspo_is_gspo_below_the_cap_and_flat_above():
    clips = {"clip_low": 0.2, "clip_high": 0.2}
    capped, below = CappedGSPOToken(**clips, log_cap=1.0), random_case()
    assert gradient(capped, below) == pytest.approx(gradient(GSPOToken(**clips), below))
    above = with_ratios([[2.0, 8.0]], [-1.0])
    assert value(capped, above) == pytest.approx(math.e)
    assert gradient(capped, above) == [0, 0]
