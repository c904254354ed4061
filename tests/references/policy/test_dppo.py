import math
from dataclasses import replace
from math import log

import pytest
from reference_cases import finite_differences, gradient, random_case, value, with_ratios

from rlparity.references import DPPO
from rlparity.references.policy.dppo import (
    BinaryDPPO,
    BinaryTrustRegion,
    CappedDPPO,
    ProbabilityGated,
)

# The probability falls by 0.3, stays within 0.1, and rises by 0.3.
MOVES = {
    "logp": [[log(0.3), log(0.5), log(0.6)]],
    "old_logp": [[log(0.6), log(0.4), log(0.3)]],
    "ref_logp": [[log(0.3) - 1, log(0.5) - 1, log(0.6) - 1]],
    "advantages": [[1.0, 1.0, 1.0]],
}
GATED = ProbabilityGated(mask_low=0.2, mask_high=0.2, aggregation="per_token")


def moved(before, now, advantage):
    return {
        "logp": [[math.log(now)]],
        "old_logp": [[math.log(before)]],
        "advantages": [[advantage]],
    }


# Total variations 0.4 and 0; binary KLs 0.5 · log(25/9) = 0.511 and 0; ratios 1.8 and 1.
MISMATCH = {"rollout_logp": [[log(0.5), log(0.2)]], "old_logp": [[log(0.9), log(0.2)]]}
SUM = {"aggregation": "token_sum"}


def dppo(divergence, low=0.2, high=0.2, **conventions):
    return BinaryDPPO(divergence=divergence, mask_low=low, mask_high=high, **conventions, **SUM)


def test_the_gate_closes_on_both_sides_or_on_one():
    assert value(GATED, MOVES) == pytest.approx([0, -1.25, 0])
    assert value(replace(GATED, mask_high=None), MOVES) == pytest.approx([0, -1.25, -2])
    assert value(replace(GATED, gate="by_advantage"), MOVES) == pytest.approx([-0.5, -1.25, 0])


def test_a_gated_token_keeps_its_squared_log_ratio():
    assert value(replace(GATED, kl_tau=1.0), MOVES)[0] == pytest.approx(log(2) ** 2)


def test_the_teachers_log_ratio_is_a_signal_without_gradient():
    taught = replace(GATED, adv_tau=0.0, teacher_tau=2.0)
    assert value(taught, MOVES) == pytest.approx([0, 2.5, 0])
    assert gradient(taught, MOVES) == pytest.approx([0, 2.5, 0])


def test_probability_gated_matches_finite_differences():
    reference, case = replace(GATED, mask_low=0.05, kl_tau=0.3), random_case()
    assert gradient(reference, case) == pytest.approx(finite_differences(reference, case), abs=1e-7)


@pytest.mark.parametrize(
    ("before", "now", "advantage", "loss"),
    [(0.3, 0.6, 1.0, 0.0), (0.3, 0.6, -1.0, 2.0), (0.6, 0.3, 1.0, -0.5), (0.6, 0.3, -1.0, 0.0)],
)
def test_dppo_gates_by_the_sign_of_the_advantage(before, now, advantage, loss):
    dppo = DPPO(mask_low=0.2, mask_high=0.2, aggregation="token_sum")
    assert value(dppo, moved(before, now, advantage)) == pytest.approx(loss)
    assert gradient(dppo, moved(before, now, advantage)) == pytest.approx([loss])


def test_dppo_gates_on_probabilities_and_not_on_ratios():
    dppo = DPPO(mask_low=0.2, mask_high=0.2, adv_tau=0.5, aggregation="token_sum")
    assert value(dppo, moved(0.001, 0.1, 1.0)) == pytest.approx(-50.0)


def test_a_token_that_dppo_gates_keeps_its_kl_term():
    dppo = DPPO(mask_low=0.2, mask_high=0.2, kl_tau=0.1, aggregation="token_sum")
    assert value(dppo, moved(0.3, 0.6, 1.0)) == pytest.approx(0.1 * math.log(2) ** 2)
    assert gradient(dppo, moved(0.3, 0.6, 1.0)) == pytest.approx([0.2 * math.log(2)])


def test_very_wide_bounds_switch_the_gate_of_dppo_off():
    dppo = DPPO(mask_low=1.0, mask_high=1.0, aggregation="per_token")
    assert value(dppo, moved(0.01, 0.99, 1.0)) == pytest.approx([-99.0])
    assert value(dppo, moved(0.99, 0.01, -1.0)) == pytest.approx([1 / 99])


@pytest.mark.parametrize(
    ("divergence", "level", "high", "kept"),
    [
        ("total_variation", "token", 0.39, [0, 1]),
        ("total_variation", "token", 0.41, [1, 1]),
        ("kl", "token", 0.50, [0, 1]),
        ("kl", "token", 0.52, [1, 1]),
        ("kl", "row_mean", 0.25, [0, 0]),
        ("kl", "row_mean", 0.26, [1, 1]),
    ],
)
def test_binary_trust_region(divergence, level, high, kept):
    assert value(BinaryTrustRegion(divergence=divergence, level=level, high=high), MISMATCH) == kept


def test_the_total_variation_gate_is_dppo_without_its_kl_term():
    batch, plain = random_case(), DPPO(mask_low=0.05, mask_high=0.1, **SUM)
    assert value(dppo("tv", 0.05, 0.1), batch) == pytest.approx(value(plain, batch))


# From 0.5 to either 0.8 or 0.2, the binary KL is log(5/4) = 0.223.
@pytest.mark.parametrize(
    ("now", "advantage", "bounds", "expected"),
    [
        (0.8, 1.0, (1.0, 0.22), 0.0),
        (0.8, 1.0, (0.0, 0.23), -1.6),
        (0.8, -1.0, (0.0, 0.0), 1.6),
        (0.2, -1.0, (0.22, 1.0), 0.0),
        (0.2, -1.0, (0.23, 0.0), 0.4),
        (0.2, 1.0, (0.0, 0.0), -0.4),
    ],
)
def test_the_kl_gate_closes_only_in_the_advantages_direction(now, advantage, bounds, expected):
    assert value(dppo("kl", *bounds), moved(0.5, now, advantage)) == pytest.approx(expected)


def test_the_weighted_form_has_the_ratios_gradient_and_another_value():
    batch, weighted = moved(0.1, 0.2, 1.0), dppo("tv", form="weighted_logp")
    assert gradient(weighted, batch) == pytest.approx([-2]) == gradient(dppo("tv"), batch)
    assert value(weighted, batch) == pytest.approx(-2 * math.log(0.2))


def test_a_truncated_weight_keeps_a_gradient():
    truncated = dppo("tv", form="weighted_logp", ratio_cap=1.5)
    assert gradient(truncated, moved(0.1, 0.2, 1.0)) == pytest.approx([-1.5])


def test_a_capped_ratio_counts_as_the_cap_and_gives_no_gradient():
    loss = CappedDPPO(mask_low=1.0, mask_high=1.0, ratio_cap=2.0, aggregation="token_sum")
    case = with_ratios([[1.5, 3.0]], [1.0])
    assert value(loss, case) == pytest.approx(-3.5)
    assert gradient(loss, case) == pytest.approx([-1.5, 0.0])
