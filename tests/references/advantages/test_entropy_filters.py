import pytest
from reference_cases import value

from rlparity.references.advantages.baselines import Reward
from rlparity.references.advantages.entropy_filters import ClipB, ClipV

# At p = 1 the signal is the entropy: its mean is 2 and its std about 1.63.
CASE = {
    "old_logp": [[0.0] * 3] * 2,
    "entropy": [[0.0, 2.0, 4.0]] * 2,
    "expected_signal": [[4.0, 8.0, 0.0]] * 2,
    "rewards": [1.0, -1.0],
}


@pytest.mark.parametrize(("mu", "negative"), [(1.2, [0, -1, -1]), (1.3, [-1, -1, -1])])
def test_clip_b_drops_only_negative_tokens_far_below_the_mean(mu, negative):
    assert value(ClipB(inner=Reward(), mu=mu), CASE) == [1, 1, 1, *negative]


@pytest.mark.parametrize(
    ("mu", "most", "negative"),
    [(0.5, 1.0, [0, 0, -1]), (0.5, 1e-4, [-1, 0, -1]), (1.5, 1.0, [-1, -1, -1])],
)
def test_clip_v_drops_the_worst_negative_tokens_up_to_its_cap(mu, most, negative):
    # The shortfalls are 4, 6 and −4, with a std of about 4.32.
    assert value(ClipV(inner=Reward(), mu=mu, most=most), CASE) == [1, 1, 1, *negative]
