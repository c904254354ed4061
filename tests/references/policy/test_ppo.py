import math

import pytest
import torch
from reference_cases import gradient, random_case, tokens_of, value, with_ratios

from rlparity.references import PPO
from rlparity.references.policy.ppo import (
    SPPO,
    ClippedRatio,
    KLMaskedPPO,
    PPOOnLogits,
    SequenceMaskedPPO,
)

GRPO = PPO(clip_low=0.2, clip_high=0.2, aggregation="seq_mean_token_mean")
CLIP = {"clip_low": 0.2, "clip_high": 0.2}
SUM = {"aggregation": "token_sum"}


@pytest.mark.parametrize(
    ("advantage", "loss", "slopes"), [(1.0, -0.85, [-0.25, 0]), (-1.0, 1.4, [0, 1])]
)
def test_grpo_clips_only_the_side_that_the_advantage_favours(advantage, loss, slopes):
    case = with_ratios([[0.5, 2.0]], [advantage])
    assert value(GRPO, case) == pytest.approx(loss)
    assert gradient(GRPO, case) == pytest.approx(slopes)


def test_ppo_keeps_its_two_clip_ranges_apart():
    ppo = PPO(clip_low=0.1, clip_high=0.28, aggregation="per_token")
    case = with_ratios([[1.25, 1.3], [0.95, 0.85]], [1.0, -1.0])
    assert value(ppo, case) == pytest.approx([-1.25, -1.28, 0.95, 0.9])


def test_ppo_without_bounds_is_importance_sampling():
    ppo = PPO(clip_low=None, clip_high=None, aggregation="per_token")
    assert value(ppo, with_ratios([[5.0, 0.1]], [[1.0, -1.0]])) == pytest.approx([-5.0, 0.1])


def test_dual_clip_binds_only_negative_advantages():
    ppo = PPO(clip_low=0.2, clip_high=None, dual_clip=3.0, aggregation="per_token")
    case = with_ratios([[5.0, 2.0], [5.0]], [-2.0, 2.0])
    assert value(ppo, case) == pytest.approx([6.0, 4.0, -10.0])
    assert gradient(ppo, case) == pytest.approx([0.0, 4.0, -10.0])


def test_ppo_keeps_the_whole_gradient_on_the_inactive_edge():
    assert gradient(GRPO, with_ratios([[0.8], [1.2]], [1.0, -1.0])) == pytest.approx([-0.4, 0.6])


def test_a_clipped_ratio_has_no_gradient_on_either_side():
    case = with_ratios([[0.5, 1.1, 2.0]], [1.0])
    reference = ClippedRatio(**CLIP, aggregation="token_sum")
    assert value(reference, case) == pytest.approx(-(0.8 + 1.1 + 1.2))
    assert gradient(reference, case) == pytest.approx([0, -1.1, 0])


@pytest.mark.parametrize(
    ("aggregation", "expected"),
    [("token_mean", -(1.1 + 0.9 + 2.0) / 3), ("seq_mean_token_mean", -(1.0 + 2.0) / 2)],
)
def test_a_drifted_token_leaves_the_denominator_too(aggregation, expected):
    case = with_ratios([[1.1, 5.0, 0.9], [1.0]], [1.0, 2.0])
    reference = KLMaskedPPO(**CLIP, threshold=0.5, aggregation=aggregation)
    assert value(reference, case) == pytest.approx(expected)
    assert gradient(reference, case)[1] == 0


def test_a_wide_threshold_gives_ppo():
    masked = KLMaskedPPO(**CLIP, threshold=100.0, aggregation="token_mean")
    plain = PPO(**CLIP, aggregation="token_mean")
    assert value(masked, random_case()) == pytest.approx(value(plain, random_case()))


def test_ppo_on_logits_has_the_softmax_gradient():
    logits = torch.tensor([[0.0, math.log(3)]], dtype=torch.float64, requires_grad=True)
    case = {"old_logp": [[math.log(0.7)]], "advantages": [[1.0]]}
    tokens = tokens_of(case, logits=logits, token_ids=torch.tensor([1]))
    loss = PPOOnLogits(**CLIP, aggregation="token_mean")(tokens).value
    loss.backward()
    ratio = 0.75 / 0.7
    assert loss.item() == pytest.approx(-ratio)
    assert logits.grad[0].tolist() == pytest.approx([ratio / 4, -ratio / 4])
    assert tokens.edges


def test_sequence_masking_drops_only_negative_tokens_of_rows_that_became_less_likely():
    masked = SequenceMaskedPPO(**CLIP, delta=0.1, aggregation="per_token")
    case = with_ratios([[0.85, 0.9], [0.85, 1.0], [2.0]], [[-1.0, 1.0], -1.0, -1.0])
    assert value(masked, case) == pytest.approx([0, -0.9, 0.85, 1, 2])


def test_sppo_clips_both_sides():
    sppo, edge = SPPO(epsilon=0.25, aggregation="per_token"), math.log(1.25)
    case = with_ratios([[0.79, 0.81, 1.26]], [1.0])
    assert value(sppo, case) == pytest.approx([edge, -math.log(0.81), -edge])
    assert gradient(sppo, case) == pytest.approx([0, -1, 0])
