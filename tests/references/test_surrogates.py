import math

import pytest
import torch
from reference_cases import finite_differences, gradient, random_case, tokens_of, value, with_ratios

from rlparity.references import PPO
from rlparity.references.surrogates import ClippedRatio, KLMaskedPPO, PPOOnLogits

CLIPS = {"clip_low": 0.2, "clip_high": 0.2}


def test_a_clipped_ratio_has_no_gradient_on_either_side():
    case = with_ratios([[0.5, 1.1, 2.0]], [1.0])
    reference = ClippedRatio(**CLIPS, aggregation="token_sum")
    assert value(reference, case) == pytest.approx(-(0.8 + 1.1 + 1.2))
    assert gradient(reference, case) == pytest.approx([0, -1.1, 0])


@pytest.mark.parametrize(
    ("aggregation", "expected"),
    [("token_mean", -(1.1 + 0.9 + 2.0) / 3), ("seq_mean_token_mean", -(1.0 + 2.0) / 2)],
)
def test_a_drifted_token_leaves_the_denominator_too(aggregation, expected):
    case = with_ratios([[1.1, 5.0, 0.9], [1.0]], [1.0, 2.0])
    reference = KLMaskedPPO(**CLIPS, threshold=0.5, aggregation=aggregation)
    assert value(reference, case) == pytest.approx(expected)
    assert gradient(reference, case)[1] == 0


def test_a_wide_threshold_gives_ppo():
    masked = KLMaskedPPO(**CLIPS, threshold=100.0, aggregation="token_mean")
    plain = PPO(**CLIPS, aggregation="token_mean")
    assert value(masked, random_case()) == pytest.approx(value(plain, random_case()))


def test_ppo_on_logits_has_the_softmax_gradient():
    logits = torch.tensor([[0.0, math.log(3)]], dtype=torch.float64, requires_grad=True)
    case = {"old_logp": [[math.log(0.7)]], "advantages": [[1.0]]}
    tokens = tokens_of(case, logits=logits, token_ids=torch.tensor([1]))
    loss = PPOOnLogits(**CLIPS, aggregation="token_mean")(tokens).value
    loss.backward()
    ratio = 0.75 / 0.7
    assert loss.item() == pytest.approx(-ratio)
    assert logits.grad[0].tolist() == pytest.approx([ratio / 4, -ratio / 4])
    assert tokens.edges


@pytest.mark.parametrize(
    "reference",
    [
        ClippedRatio(**CLIPS, aggregation="token_mean"),
        KLMaskedPPO(**CLIPS, threshold=0.1, aggregation="seq_mean_token_mean"),
    ],
    ids=repr,
)
def test_gradients_match_finite_differences(reference):
    case = random_case()
    assert gradient(reference, case) == pytest.approx(finite_differences(reference, case), abs=1e-7)
