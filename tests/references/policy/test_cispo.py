import math

import pytest
from reference_cases import gradient, random_case, value, with_ratios

from rlparity.references import CISPO, PPO
from rlparity.references.policy.cispo import REC, TOPR, MaskedCISPO

SUM = {"aggregation": "token_sum"}
CLIP = {"clip_low": 0.2, "clip_high": 0.2}
RING = CLIP | {"ring_low": 0.6, "ring_high": 2.0}


def test_cispo_keeps_a_gradient_on_clipped_tokens():
    cispo = CISPO(clip_high=0.2, aggregation="token_sum")
    case = with_ratios([[0.5, 2.0]], [1.0], logp=-2.0)
    assert value(cispo, case) == pytest.approx(2 * (0.5 + 1.2))
    assert gradient(cispo, case) == pytest.approx([-0.5, -1.2])


def test_cispo_clips_the_weight_whatever_the_sign_of_the_advantage():
    cispo = CISPO(clip_low=0.3, clip_high=0.2, aggregation="token_sum")
    assert gradient(cispo, with_ratios([[0.5, 2.0]], [-1.0])) == pytest.approx([0.7, 1.2])


def test_masked_cispo_drops_the_tokens_that_ppo_would_clip():
    masked = MaskedCISPO(clip_high=0.5, mask_low=0.2, mask_high=0.2, **SUM)
    case = with_ratios([[0.5, 2.0], [0.5, 2.0]], [1.0, -1.0])
    assert gradient(masked, case) == pytest.approx([-0.5, 0, 0, 1.5])


def test_topr_tapers_only_negative_rows():
    case = with_ratios([[0.25, 2.0], [3.0], [0.25]], [-1.0, -1.0, 1.0])
    assert gradient(TOPR(**SUM), case) == pytest.approx([0.5, 0.5, 1, -1])


@pytest.mark.parametrize(
    ("gate", "positive", "negative"),
    [
        ("none", [1, 1, 1, 1, 1], [1, 1, 1, 1, 1]),
        ("one_side", [1, 1, 1, 0, 0], [0, 0, 1, 1, 1]),
        ("two_side", [0, 0, 1, 0, 0], [0, 0, 1, 0, 0]),
        ("ring", [1, 0, 1, 0, 0], [0, 0, 1, 0, 1]),
        ("one_side_by_row", [1, 1, 1, 1, 1], [1, 1, 1, 1, 1]),
    ],
)
def test_the_gates_of_rec(gate, positive, negative):
    case = with_ratios([[0.25, 0.5, 1.0, 2.0, 4.0]] * 2, [1.0, -1.0])
    slopes = gradient(REC(gate=gate, **RING, **SUM), case)
    assert slopes == pytest.approx([-kept for kept in positive] + negative)


def test_rec_with_one_side_and_the_ratio_has_the_gradient_of_ppo():
    rec, case = REC(gate="one_side", weight="ratio", **RING, **SUM), random_case()
    assert gradient(rec, case) == pytest.approx(gradient(PPO(**CLIP, **SUM), case))


@pytest.mark.parametrize(
    ("conventions", "slopes"),
    [
        ({"weight": "row_ratio"}, [-4, -4]),
        ({"weight": "exp_advantage", "temperature": 2.0}, [-2 * math.e] * 2),
        ({"regulariser": "likelihood", "coefficient": 0.5}, [-2.5, -2.5]),
        ({"regulariser": "squared_log_ratio", "coefficient": 0.5}, [math.log(4) - 2, -2]),
    ],
)
def test_the_weights_and_regularisers_of_rec(conventions, slopes):
    case = with_ratios([[4.0, 1.0]], [2.0])
    assert gradient(REC(**conventions, **RING, **SUM), case) == pytest.approx(slopes)
