from math import log

import pytest
from reference_cases import value

from rlparity.references.preference.unpaired import KTO

ROWS = {
    "logp": [[-1.0, -1.0], [-1.0]],
    "ref_logp": [[-1.0 - log(9), -1.0], [-1.0]],
    "baseline": [[log(3), log(3)], [log(3)]],
    "rewards": [1.0, 0.0],
}


def test_a_good_response_should_beat_the_baseline_and_a_bad_one_fall_short_of_it():
    weighted = KTO(beta=1.0, good_weight=2.0, bad_weight=3.0)
    assert value(weighted, ROWS) == pytest.approx((2 / 4 + 3 / 4) / 2)


def test_uncentred_it_reads_no_baseline():
    assert value(KTO(beta=1.0, centred=False), ROWS) == pytest.approx((1 / 10 + 1 / 2) / 2)


def test_by_the_mean_the_ratio_of_two_tokens_counts_by_its_root():
    by_the_mean = KTO(beta=1.0, centred=False, over_tokens="mean")
    assert value(by_the_mean, ROWS) == pytest.approx((1 / 4 + 1 / 2) / 2)
