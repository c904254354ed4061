"""Once memory is full of failing cases, later ones are sorted as they come."""

from in_process import check

import rlparity
from rlparity.host.runs.drawing import draw_recipes
from rlparity.references import KL
from rlparity.worker.search import collect

CASES = 60
CLAIM = KL(estimator="k1", aggregation="token_mean")
LATE_WIDTH = max(each.width for each in draw_recipes(0, CASES)[5:] if 12 < each.width < 50)


@rlparity.target(CLAIM)
def padded(batch):
    return (batch.logp - batch.ref_logp).where(batch.mask, 0).mean()


@rlparity.target(CLAIM)
def two_faults(batch):
    if batch.mask.shape[1] == LATE_WIDTH:
        raise RuntimeError("a width that only a drawn case has")
    return padded(batch)


def test_the_findings_are_the_same_and_a_late_fault_is_among_them(monkeypatch):
    def told():
        return {f.id: (f.checks, f.diagnosis) for f in check(two_faults, cases=CASES).findings}

    with_room = told()
    assert (["runs"], None) in with_room.values()
    monkeypatch.setattr(collect, "KEPT_TRIALS", 0)
    assert told() == with_room


def test_no_late_case_is_run_again_for_a_fault_that_is_known(monkeypatch):
    def calls_of_drawn_cases():
        return check(padded, cases=CASES).calls - check(padded, cases=1).calls

    with_room = calls_of_drawn_cases()
    monkeypatch.setattr(collect, "KEPT_TRIALS", 0)
    assert calls_of_drawn_cases() <= with_room
