import math

import pytest
from reference_cases import finite_differences, gradient, random_case, value

from rlparity.references import DPO, IPO


def with_margins(*margins):
    logp = [row for margin in margins for row in ([-3.0 + margin], [-3.0])]
    return {"logp": logp, "ref_logp": [[-3.0]] * len(logp)}


def test_dpo_is_a_mean_over_pairs_so_opposite_margins_do_not_cancel():
    assert value(DPO(beta=1.0), with_margins(2.0, -2.0)) == pytest.approx(1.1269, abs=1e-4)


def test_dpo_raises_the_chosen_response_and_lowers_the_rejected_one():
    assert value(DPO(beta=0.1), with_margins(0.0)) == pytest.approx(math.log(2))
    assert gradient(DPO(beta=0.1), with_margins(0.0)) == pytest.approx([-0.05, 0.05])


def test_smoothed_dpo_rests_where_the_preference_has_the_smoothed_probability():
    case = with_margins(math.log(0.9 / 0.1))
    assert gradient(DPO(beta=1.0, label_smoothing=0.1), case) == pytest.approx([0, 0], abs=1e-12)


@pytest.mark.parametrize(("over_tokens", "margin"), [("sum", 4.0), ("mean", 2.5)])
def test_ipo_regresses_the_margin_on_half_the_inverse_of_beta(over_tokens, margin):
    case = {"logp": [[-1.0, -1.0], [-2.0]], "ref_logp": [[-2.0, -3.0], [-1.0]]}
    assert value(IPO(beta=0.5, over_tokens=over_tokens), case) == pytest.approx((margin - 1) ** 2)


@pytest.mark.parametrize(
    "reference", [DPO(beta=0.7, label_smoothing=0.2), IPO(beta=0.7, over_tokens="mean")], ids=repr
)
def test_gradients_match_finite_differences(reference):
    case = random_case()
    assert gradient(reference, case) == pytest.approx(finite_differences(reference, case), abs=1e-7)
