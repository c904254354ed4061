from math import exp, log

import pytest
from reference_cases import value

from rlparity.references import DPO
from rlparity.references.preference.reference_free import (
    AlphaPO,
    OddsRatio,
    SimPO,
    WithoutReference,
)

PAIR = {"logp": [[log(0.5), log(0.5)], [log(0.2)]], "ref_logp": [[-9.0, -1.0], [-3.0]]}


def test_without_a_reference_dpo_compares_the_responses_probabilities():
    assert value(WithoutReference(inner=DPO(beta=1.0)), PAIR) == pytest.approx(-log(0.25 / 0.45))


def test_simpo_asks_the_mean_log_probs_for_a_margin():
    logit = 2 * log(0.5 / 0.2) - 0.5
    assert value(SimPO(beta=2.0, gamma=0.5), PAIR) == pytest.approx(log(1 + exp(-logit)))


def test_odds_of_1_against_a_quarter_are_preferred_four_to_one():
    assert value(OddsRatio(beta=0.1), PAIR) == pytest.approx(-0.1 * log(4 / 5))


def test_alphapo_rewards_a_mean_probability_p_with_one_less_its_inverse_at_alpha_1():
    logit = 2 * ((1 - 1 / 0.5) - (1 - 1 / 0.2)) - 0.5
    assert value(AlphaPO(beta=2.0, gamma=0.5, alpha=1.0), PAIR) == pytest.approx(
        log(1 + exp(-logit))
    )
