import pytest
from reference_cases import finite_differences, gradient, random_case

from rlparity.references import DPPO, KL, PPO, SAPO, Reinforce
from rlparity.references.policy.cispo import REC
from rlparity.references.policy.dppo import BinaryDPPO
from rlparity.references.policy.ppo import SPPO, ClippedRatio, KLMaskedPPO, SequenceMaskedPPO
from rlparity.references.policy.reinforce import DRO, OPMD
from rlparity.references.preference.reference_free import OddsRatio, SimPO
from rlparity.references.preference.reward_model import BradleyTerry, SquaredScores
from rlparity.references.regularisers.kl import ForwardKL, RatioWeightedK3
from rlparity.references.supervised.cloning import MinorSFT

SUM = {"aggregation": "token_sum"}
CLIP = {"clip_low": 0.2, "clip_high": 0.2}
RING = {**CLIP, "ring_low": 0.6, "ring_high": 2.0}
LOSSES = [
    Reinforce(aggregation="seq_mean_token_sum"),
    OPMD(tau=1.0, **SUM),
    DRO(beta=0.3, **SUM),
    PPO(clip_low=0.2, clip_high=0.28, dual_clip=1.5, aggregation="token_mean"),
    ClippedRatio(**CLIP, aggregation="token_mean"),
    KLMaskedPPO(**CLIP, threshold=0.1, aggregation="seq_mean_token_mean"),
    SequenceMaskedPPO(**CLIP, delta=0.05, **SUM),
    SPPO(epsilon=0.3, **SUM),
    SAPO(tau_positive=1.0, tau_negative=1.05, aggregation="seq_mean_token_mean"),
    DPPO(mask_low=0.05, mask_high=0.05, kl_tau=0.1, **SUM),
    BinaryDPPO(divergence="tv", mask_low=0.05, mask_high=0.2, **SUM),
    BinaryDPPO(divergence="kl", mask_low=0.01, mask_high=0.02, **SUM),
    REC(gate="ring", regulariser="squared_log_ratio", coefficient=0.3, **RING, **SUM),
    *(KL(estimator=k, aggregation="seq_mean_token_mean") for k in ("k1", "k2", "k3", "abs")),
    RatioWeightedK3(ratio_cap=1.5, **SUM),
    ForwardKL(aggregation="token_mean"),
    MinorSFT(beta=0.3, over_tokens="mean"),
    SimPO(beta=2.0, gamma=0.5),
    OddsRatio(beta=0.1),
]


@pytest.mark.parametrize(
    ("reference", "of"),
    [*((loss, "logp") for loss in LOSSES), (BradleyTerry(), "scores"), (SquaredScores(), "scores")],
    ids=repr,
)
def test_gradients_match_finite_differences(reference, of):
    case = random_case()
    case["scores"] = case["values"]
    expected = finite_differences(reference, case, of)
    assert gradient(reference, case, of) == pytest.approx(expected, abs=1e-7)
