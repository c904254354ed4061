import math

import pytest
import torch

from rlparity.references import Tokens
from rlparity.references.policy.centred import CentredScore

P, Q = [0.5, 0.25, 0.25], [0.2, 0.7, 0.1]


def gradient(token, advantage=1.0, **fields):
    logits = torch.tensor([P], dtype=torch.float64).log().requires_grad_()
    given = {
        "logits": logits,
        "ref_logits": torch.tensor([Q], dtype=torch.float64).log(),
        "token_ids": torch.tensor([token]),
        "advantages": torch.tensor([advantage], dtype=torch.float64),
    }
    loss = CentredScore(aggregation="token_mean", **fields)(Tokens(given, torch.tensor([0]), 1))
    return torch.autograd.grad(loss.value, logits)[0][0]


@pytest.mark.parametrize("band", [{}, {"high": 2.0, "outside": "clamp"}, {"low": 0.5, "high": 5.0}])
def test_under_the_sampler_a_constant_advantage_moves_nothing(band):
    expected = sum(q * gradient(token, top=2, **band) for token, q in enumerate(Q))
    assert expected.tolist() == pytest.approx([0, 0, 0], abs=1e-12)


def test_beyond_its_likeliest_word_the_sampler_is_taken_to_follow_the_policy():
    # What is left, 0.3, is shared as 0.2 and 0.1. The gradient is that q less the token.
    assert gradient(0, top=1).tolist() == pytest.approx([0.2 - 1, 0.7, 0.1])


@pytest.mark.parametrize(("advantage", "weight"), [(1.0, 0.0), (-1.0, 2.5)])
def test_ppos_band_only_stops_a_move_away_from_the_sampler(advantage, weight):
    band = {"low": 0.8, "high": 1.2, "dual_clip": 3.0}
    found = gradient(0, advantage, top=2, centred=False, **band)
    assert math.isclose(found[0], -advantage * weight * 0.5, abs_tol=1e-12)
