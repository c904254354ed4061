"""The longest rows are spared a function that is slow on long ones, and the result says so."""

import time

from in_process import check

import rlparity


def test_a_slow_function_is_told_which_rows_it_did_not_get():
    widths = set()

    @rlparity.target()
    def slow(batch):
        widths.add(width := batch.mask.shape[1])
        time.sleep(0.04 * (width >= 2000))
        return batch.logp.where(batch.mask, 0).sum()

    (left_out,) = check(slow, cases=0).info.not_checked
    assert left_out.startswith("rows of 32,768 slots")
    assert 2000 < max(widths) < 32768
