import math

import pytest
from reference_cases import finite_differences, gradient, random_case, value, with_ratios

from rlparity.references import DPPO, GSPOToken
from rlparity.references.trust_regions import DRO, BinaryDPPO, CappedGSPOToken

SUM = {"aggregation": "token_sum"}


def moved(before, now, advantage):
    logs = {"old_logp": [[math.log(before)]], "logp": [[math.log(now)]]}
    return logs | {"advantages": [[advantage]]}


def dppo(divergence, low=0.2, high=0.2, **conventions):
    return BinaryDPPO(divergence=divergence, mask_low=low, mask_high=high, **conventions, **SUM)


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


def test_dro_adds_half_the_squared_log_ratio():
    batch = with_ratios([[math.exp(3)]], [1.0], logp=-2.0)
    assert value(DRO(beta=2.0, **SUM), batch) == pytest.approx(2 + 9)


def test_capped_gspo_is_gspo_below_the_cap_and_flat_above():
    clips = {"clip_low": 0.2, "clip_high": 0.2}
    capped, below = CappedGSPOToken(**clips, log_cap=1.0), random_case()
    assert gradient(capped, below) == pytest.approx(gradient(GSPOToken(**clips), below))
    above = with_ratios([[2.0, 8.0]], [-1.0])
    assert value(capped, above) == pytest.approx(math.e)
    assert gradient(capped, above) == [0, 0]


@pytest.mark.parametrize("loss", [dppo("tv", 0.05), dppo("kl", 0.01, 0.02), DRO(beta=0.3, **SUM)])
def test_gradients_match_finite_differences(loss):
    batch = random_case()
    assert gradient(loss, batch) == pytest.approx(finite_differences(loss, batch), abs=1e-6)
