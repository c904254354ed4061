from math import exp, log, sqrt

import pytest
from reference_cases import finite_differences, gradient, random_case, value

from rlparity.references import DPO
from rlparity.references.preference import variants
from rlparity.references.preference.dpo import FDPO
from rlparity.references.supervised.cloning import ChosenLikelihood

# One pair, with c = 1 over two tokens and r = −2 over one. At β = ½, βh = 1.5.
PAIR = {"logp": [[-1.0, -1.0], [-3.0]], "ref_logp": [[-1.25, -1.75], [-1.0]]}


def sigmoid(x):
    return 1 / (1 + exp(-x))


def logistic(x):
    return log(1 + exp(-x))


WORKED = [
    (
        variants.AOT(beta=0.5, paired=False, flip_rate=0.1),
        0.9 * logistic(1.5) + 0.1 * logistic(-1.5),
    ),
    (FDPO(beta=0.5), logistic(1.5)),
    (FDPO(beta=0.5, tail_weight=0.2), logistic(0.5 * (0.25 + 0.2 * 0.75 + 2))),
    (FDPO(beta=0.5, divergence="forward_kl"), logistic(0.5 * (exp(2) - exp(-1)))),
    (
        FDPO(beta=0.5, divergence="alpha", alpha=0.25),
        logistic(2 * (exp(0.5) - exp(-0.25))),
    ),
    (
        FDPO(beta=0.5, divergence="jensen_shannon"),
        logistic(0.5 * log(sigmoid(1) / sigmoid(-2))),
    ),
    (variants.HingeDPO(beta=0.1), 0.7),
    (variants.HingeDPO(beta=0.5), 0.0),
    (
        variants.RobustDPO(beta=0.5, flip_rate=0.1),
        (0.9 * logistic(1.5) - 0.1 * logistic(-1.5)) / 0.8,
    ),
    (variants.UDPO(beta=0.5, flip_rate=0.2), -3 * log((exp(1.5) + 0.25) / (exp(1.5) + 1))),
    (
        variants.EXO(beta=0.5, label_smoothing=0.1),
        sigmoid(1.5) * log(sigmoid(1.5) / 0.9) + sigmoid(-1.5) * log(sigmoid(-1.5) / 0.1),
    ),
    (variants.NCA(beta=0.5), logistic(0.5) - log(sqrt(sigmoid(-0.5) * sigmoid(1)))),
    (variants.BinaryClassifier(beta=0.5), logistic(0.5) + logistic(1)),
    (variants.SelfPlayPO(beta=0.5), 1.0),
    (variants.APO(beta=0.5, anchor="zero"), 1 - sigmoid(0.5) + sigmoid(-1)),
    (variants.APO(beta=0.5, anchor="down"), 1 + sigmoid(0.5) - sigmoid(1.5)),
    (
        variants.DiscoPOP(beta=0.5, tau=0.5),
        (1 - sigmoid(3)) * logistic(1.5) + sigmoid(3) * exp(-1.5),
    ),
    (variants.AOT(beta=0.5, paired=True), logistic(1.5)),
    (variants.AOT(beta=0.5, paired=False), logistic(1.5)),
    (ChosenLikelihood(aggregation="token_mean"), 1.0),
]


@pytest.mark.parametrize(("reference", "expected"), WORKED, ids=repr)
def test_worked_value_and_finite_differences(reference, expected):
    assert value(reference, PAIR) == pytest.approx(expected)
    case = random_case()
    assert gradient(reference, case) == pytest.approx(finite_differences(reference, case), abs=1e-7)


@pytest.mark.parametrize(
    "reference",
    [
        FDPO(beta=0.3, divergence="alpha", alpha=0.0),
        variants.RobustDPO(beta=0.3, flip_rate=0.0),
        variants.UDPO(beta=0.3, flip_rate=0.0),
    ],
    ids=repr,
)
def test_limits_that_are_dpo(reference):
    assert value(reference, random_case()) == pytest.approx(value(DPO(beta=0.3), random_case()))


def test_aot_matches_by_rank_and_not_by_pair():
    # c = (2, 0) and r = (−1, 1): sorted, both differences are 1.
    unpaired = {"logp": [[-1.0], [-4.0], [-3.0], [-2.0]], "ref_logp": [[-3.0]] * 4}
    assert value(variants.AOT(beta=1.0, paired=False), unpaired) == pytest.approx(logistic(1))
    # The policy's margins (3, −1) against the reference's (0, 2): sorted, −1 and 1.
    paired = {**unpaired, "ref_logp": [[-3.0], [-3.0], [-1.0], [-3.0]]}
    expected = (logistic(-1) + logistic(1)) / 2
    assert value(variants.AOT(beta=1.0, paired=True), paired) == pytest.approx(expected)


def test_wpo_weighs_a_pair_by_how_usual_its_tokens_are_and_stops_that_gradient():
    # Of two equally likely words, Σ p² is ½.
    case = PAIR | {"logits": [[[0.0, 0.0]] * 2, [[0.0, 0.0]]]}
    weight, plain = (2 * exp(-1)) * (2 * exp(-3)), DPO(beta=0.5)
    assert value(variants.WPO(beta=0.5), case) == pytest.approx(weight * value(plain, PAIR))
    expected = [weight * each for each in gradient(plain, PAIR)]
    assert gradient(variants.WPO(beta=0.5), case) == pytest.approx(expected)
