import math

import pytest
import torch
from reference_cases import finite_differences, gradient, random_case, value, with_ratios

from rlparity.families import TOKENS
from rlparity.references import PPO, SAPO
from rlparity.references.weighted import (
    OPMD,
    REC,
    SPPO,
    TOPR,
    MaskedCISPO,
    OnPolicySurrogate,
    RatioWeightedK3,
    SequenceMaskedPPO,
    SoftGate,
)
from rlparity.worker.case import Call
from rlparity.worker.compare import FULL_PRECISION, Ruler
from rlparity.worker.observe import Measurement
from rlparity.worker.predict import predict

SUM = {"aggregation": "token_sum"}
CLIP = {"clip_low": 0.2, "clip_high": 0.2}
RING = CLIP | {"ring_low": 0.6, "ring_high": 2.0}
TAUS = {"tau_positive": 1.0, "tau_negative": 2.0}


def test_the_on_policy_surrogate_ignores_old_log_probs_and_has_the_gradient_of_reinforce():
    surrogate = OnPolicySurrogate(aggregation="token_mean")
    case = with_ratios([[1.5, 1.1, 0.5]], [[1.0, 1.0, -1.0]])
    assert value(surrogate, case) == pytest.approx(-1 / 3)
    assert gradient(surrogate, case) == pytest.approx([-1 / 3, -1 / 3, 1 / 3])


def test_sequence_masking_drops_only_negative_tokens_of_rows_that_became_less_likely():
    masked = SequenceMaskedPPO(**CLIP, delta=0.1, aggregation="per_token")
    case = with_ratios([[0.85, 0.9], [0.85, 1.0], [2.0]], [[-1.0, 1.0], -1.0, -1.0])
    assert value(masked, case) == pytest.approx([0, -0.9, 0.85, 1, 2])


def test_masked_cispo_drops_the_tokens_that_ppo_would_clip():
    masked = MaskedCISPO(clip_high=0.5, mask_low=0.2, mask_high=0.2, **SUM)
    case = with_ratios([[0.5, 2.0], [0.5, 2.0]], [1.0, -1.0])
    assert gradient(masked, case) == pytest.approx([-0.5, 0, 0, 1.5])


def test_a_detached_soft_gate_scales_the_on_policy_gradient_by_two_over_tau():
    case = with_ratios([[1.0, 1.0]], [[1.0, -1.0]])
    detached = SoftGate(**TAUS, **SUM, gate="detached_weight_on_logp")
    assert gradient(SoftGate(**TAUS, **SUM), case) == gradient(SAPO(**TAUS, **SUM), case)
    assert gradient(detached, case) == pytest.approx([-2, 1])


def test_opmd_is_reinforce_over_one_plus_tau():
    case = {"logp": [[-2.0]], "advantages": [[3.0]]}
    assert value(OPMD(tau=2.0, **SUM), case) == pytest.approx(2)


@pytest.mark.parametrize(
    ("ratio_of", "tapers"), [("sequence", [0.5, 0.5, 1]), ("token", [0.25, 1, 1])]
)
def test_topr_tapers_only_negative_rows(ratio_of, tapers):
    case = with_ratios([[0.25, 2.0], [3.0], [0.25]], [-1.0, -1.0, 1.0])
    assert gradient(TOPR(ratio_of=ratio_of, **SUM), case) == pytest.approx([*tapers, -1])


@pytest.mark.parametrize(("outside", "edge"), [("clipped", math.log(1.25)), ("zero", 0)])
def test_sppo_clips_both_sides_and_its_conventions_share_a_gradient(outside, edge):
    sppo = SPPO(epsilon=0.25, outside_range=outside, aggregation="per_token")
    case = with_ratios([[0.79, 0.81, 1.26]], [1.0])
    assert value(sppo, case) == pytest.approx([edge, -math.log(0.81), -edge])
    assert gradient(sppo, case) == pytest.approx([0, -1, 0])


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


@pytest.mark.parametrize(("cap", "unbiased"), [(None, True), (2.0, False)])
def test_ratio_weighted_k3_averages_to_the_kl_under_the_old_policy(cap, unbiased):
    policies = {"logp": [0.9, 0.1], "old_logp": [0.3, 0.7], "ref_logp": [0.5, 0.5]}
    case = {name: [[math.log(p) for p in policy]] for name, policy in policies.items()}
    first, second = value(RatioWeightedK3(ratio_cap=cap, aggregation="per_token"), case)
    exact = 0.9 * math.log(1.8) + 0.1 * math.log(0.2)
    assert (0.3 * first + 0.7 * second == pytest.approx(exact)) is unbiased


@pytest.mark.parametrize(
    "reference",
    [
        SequenceMaskedPPO(**CLIP, delta=0.05, **SUM),
        OPMD(tau=1.0, **SUM),
        SPPO(epsilon=0.3, **SUM),
        RatioWeightedK3(ratio_cap=1.5, **SUM),
        REC(gate="ring", regulariser="squared_log_ratio", coefficient=0.3, **RING, **SUM),
    ],
    ids=repr,
)
def test_gradients_match_finite_differences(reference):
    case = random_case()
    assert gradient(reference, case) == pytest.approx(finite_differences(reference, case), abs=1e-7)


def test_the_rounding_of_k3_under_a_large_ratio_is_within_tolerance():
    logp = torch.tensor([[-0.000647543173]], requires_grad=True)
    fields = {"old_logp": torch.tensor([[-6.48]]), "ref_logp": torch.tensor([[-0.000647934736]])}
    d = fields["ref_logp"] - logp
    value = ((logp - fields["old_logp"]).exp() * (d.exp() - d - 1)).sum()
    seen = Measurement(value.detach(), {"logp": torch.autograd.grad(value, logp)[0]})
    call = Call({"mask": torch.tensor([[True]]), "logp": logp.detach(), **fields}, {})
    predicted = predict(RatioWeightedK3(aggregation="token_mean"), TOKENS, call)
    assert Ruler(TOKENS, call.mask, FULL_PRECISION).agrees(seen, predicted)
