"""The comparison rule, at its bounds."""

import math

import pytest
import torch

from rlparity.families import TOKENS
from rlparity.families.case import Call, Measurement
from rlparity.references import PPO
from rlparity.worker.rule.tolerance import FULL_PRECISION, Ruler
from rlparity.worker.sides.prediction import predict

CLAIM = PPO(clip_low=0.2, clip_high=0.2, aggregation="token_mean")


def judged(ratios, advantages):
    logp = torch.full((1, len(ratios)), -2.0, dtype=torch.float64)
    tensors = {
        "mask": torch.ones_like(logp, dtype=torch.bool),
        "logp": logp,
        "old_logp": logp - logp.new_tensor([ratios]).log(),
        "advantages": logp.new_tensor([advantages]),
    }
    ruler = Ruler(TOKENS, tensors["mask"], FULL_PRECISION)
    return ruler, predict(CLAIM, TOKENS, Call(tensors, {}))


def seen(value, gradient):
    return Measurement(torch.tensor(value), {"logp": torch.tensor([gradient])})


@pytest.mark.parametrize(("value", "off"), [(1.0e-4, False), (1.2e-4, True), (math.nan, True)])
def test_a_value_is_judged_by_its_terms_even_where_they_cancel(value, off):
    # Terms −1 and 1, each of weight 1/2: the bound is 1e-4 · (1 + 0.1).
    ruler, predicted = judged([1.0, 1.0], [1.0, -1.0])
    assert ruler.off_value(seen(value, [-0.5, 0.5]), predicted) is off


@pytest.mark.parametrize(("second", "off"), [(4e-6, False), (6e-6, True)])
def test_a_clipped_tokens_gradient_has_its_own_bound(second, off):
    # Its gradient is 0 and its weight 1/2: the bound is 1e-4 · 0.1 / 2.
    ruler, predicted = judged([1.0, 2.0], [1.0, 1.0])
    assert (ruler.off_gradient(seen(-1.1, [-0.5, second]), predicted) is not None) is off


@pytest.mark.parametrize(
    ("ratio", "gradient", "off"),
    [(0.8, -0.4, False), (0.8, math.nan, True), (0.8001, -0.4, True), (1.2, 0.0, False)],
)
def test_on_any_clip_edge_a_gradient_need_only_be_finite(ratio, gradient, off):
    ruler, predicted = judged([ratio], [1.0])
    assert (ruler.off_gradient(seen(-ratio, [gradient]), predicted) is not None) is off
