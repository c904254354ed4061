import pytest

from rlparity.host.runs.bisecting import Bisection
from rlparity.host.runs.replaying import Replayable
from rlparity.host.upstreams.history import History, boundary, ref_of
from rlparity.model.requests import Replayed


@pytest.mark.parametrize("first", [1, 2, 317, 999, 1000])
def test_the_first_of_a_thousand_versions_is_found_in_ten_tries(first):
    tried = []
    assert boundary(0, 1000, lambda at: tried.append(at) or at >= first) == (first - 1, first)
    assert len(tried) <= 10


def test_versions_that_cannot_be_judged_are_stepped_over_or_leave_a_range():
    assert boundary(0, 100, lambda at: None if 30 < at < 70 else at >= 80) == (79, 80)
    assert boundary(0, 9, lambda at: None if at in (4, 5) else at > 4) == (3, 6)
    assert boundary(0, 1000, lambda at: None) == (0, 1000)


def test_a_results_version_is_named_again():
    labels = ["0.14.0", "v0.8.0", "0.8.0+g60bc29547", "0.15.0+local.12ab34c"]
    assert list(map(ref_of, labels)) == ["0.14.0", "v0.8.0", "60bc29547", None]


def turn(kind, *states):
    item = Replayable(id="x", kind=kind, target="x/y", output="loss", version="0", witness=None)
    names = [f"v{at}" for at in range(len(states))]
    known = {at: {"x": Replayed(state, "So.")} for at, state in enumerate(states)}
    return Bisection(names[0], names[-1], History(names[1:-1]), None, [item], 1, known).turn(item)


def test_a_turn_in_words():
    assert turn("finding", "absent", "holds", "fails", "fails").lines == ["Appears in v2. So."]
    assert turn("finding", "fails", "holds", "holds").lines == ["Is gone in v1. So."]
    assert not turn("finding", "fails", "holds", "fails").found
    twice = turn("change", "old", "neither", "neither", "new")
    assert twice.lines == ["Changes in v1. So.", "Becomes as v3 in v3. So."]
    hidden = turn("change", "old", None, "new")
    assert (hidden.exact, "one of the 2 versions after v0" in hidden.lines[0]) == (False, True)
