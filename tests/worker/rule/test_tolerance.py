"""The comparison rule, at its bounds."""

import math
from dataclasses import replace

import pytest
import torch

from rlparity.families import TOKENS
from rlparity.families.case import Call, Measurement
from rlparity.references import PPO, TokenLoss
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


class Squared(TokenLoss):
    """A · (logp − ref_logp)² / 2, with no allowance of its own."""

    def terms(self, tokens):
        return tokens.advantages * (tokens.logp - tokens.ref_logp) ** 2 / 2


def cancelling(advantage, logp=-25.0000009, loss=Squared):
    """The first token's log-probs nearly cancel, and float32 moves one of them by 9e-7."""
    fields = {"logp": [logp, -1.0], "ref_logp": [-25.001, -1.5], "advantages": [advantage, 1.0]}
    tensors = {name: torch.tensor([x], dtype=torch.float64) for name, x in fields.items()}
    tensors["mask"] = torch.ones(1, 2, dtype=torch.bool)
    return predict(loss(aggregation="token_sum"), TOKENS, Call(tensors, {}))


TWO_TOKENS = Ruler(TOKENS, torch.ones(1, 2, dtype=torch.bool), FULL_PRECISION)


@pytest.mark.parametrize("off", [Ruler.off_value, Ruler.off_gradient])
@pytest.mark.parametrize(("logp", "is_off"), [(-25.0, False), (-24.9999, True)])
def test_only_what_a_rounded_input_explains_is_allowed(off, logp, is_off):
    exact, moved = cancelling(1e5), cancelling(1e5, logp)
    assert off(TWO_TOKENS, moved, replace(exact, noise=None))
    assert bool(off(TWO_TOKENS, moved, exact)) is is_off


def test_one_tokens_noise_excuses_no_other_token():
    exact = cancelling(1e5)
    gradient = exact.gradients["logp"] + torch.tensor([[0.05, 0.001]])
    _, entries = TWO_TOKENS.off_gradient(Measurement(exact.value, {"logp": gradient}), exact)
    assert entries.tolist() == [[False, True]]


def test_no_noise_excuses_a_hundred_bounds():
    exact = cancelling(1.0)
    noisy = replace(
        exact, noise=lambda: Measurement(torch.tensor(1e6), {"logp": torch.tensor(1e6)})
    )
    for bounds, agrees in (50, True), (200, False):
        value = exact.value + bounds * 1e-4 * exact.scale
        gradient = exact.gradients["logp"] + bounds * 1e-5
        assert TWO_TOKENS.agrees(Measurement(value, exact.gradients), noisy) is agrees
        assert TWO_TOKENS.agrees(Measurement(exact.value, {"logp": gradient}), noisy) is agrees


def test_a_reference_that_refuses_moved_inputs_has_no_noise():
    class OfSigns(Squared):
        def terms(self, tokens):
            assert (tokens.advantages.abs() == 1).all()
            return super().terms(tokens)

    assert cancelling(1.0).noise().value > 0
    assert cancelling(1.0, loss=OfSigns).noise().value == 0
