import math

import pytest
from reference_cases import finite_differences, gradient, random_case, tokens_of, value

from rlparity.references.policy.covariance import ClipCov, KLCov

SUM = {"aggregation": "token_sum"}


# Mean logp −3 and mean advantage 0, so the covariances are 4, 0 and 2.
LOGP, ADVANTAGES = [-1.0, -3.0, -5.0], [2.0, -1.0, -1.0]


def case(ratios):
    old = [logp - math.log(ratio) for logp, ratio in zip(LOGP, ratios, strict=True)]
    return {"logp": [LOGP], "old_logp": [old], "advantages": [ADVANTAGES]}


def clip_cov(**conventions):
    usual = {"clip_low": 0.2, "clip_high": 0.2, "fraction": 1.0, "cov_low": 1.0, "cov_high": 5.0}
    return ClipCov(**usual | conventions, **SUM)


@pytest.mark.parametrize(("fraction", "penalised"), [(1e-4, 2), (0.7, 2 * 4), (1.0, 2 * 3 * 4)])
def test_kl_cov_penalises_the_largest_covariances_and_at_least_one(fraction, penalised):
    loss = KLCov(fraction=fraction, kl_coef=0.5, **SUM)
    assert value(loss, case([2, 3, 4])) == pytest.approx(3 + 0.5 * math.log(penalised))


@pytest.mark.parametrize(
    ("conventions", "expected"),
    [({}, [0, 1, 0]), ({"cov_high": 3.0}, [-2, 1, 0]), ({"cov_low": 3.0}, [0, 1, 1])],
)
def test_clip_cov_drops_the_tokens_within_its_bounds(conventions, expected):
    assert gradient(clip_cov(**conventions), case([1, 1, 1])) == pytest.approx(expected)


def test_clip_cov_leaves_a_token_that_ppo_has_clipped():
    assert value(clip_cov(), case([2, 1, 1])) == pytest.approx(-2 * 1.2 + 1)


@pytest.mark.parametrize(("fraction", "undecided"), [(0.4, [True, False, True]), (1, [False] * 3)])
def test_clip_cov_puts_tokens_on_an_edge_where_chance_decides(fraction, undecided):
    tokens = tokens_of(case([1, 1, 1]))
    clip_cov(fraction=fraction)(tokens)
    on_edge = sum(edge.margin == 0 for edge in tokens.edges if edge.jumps)
    assert on_edge.bool().tolist() == undecided


@pytest.mark.parametrize("loss", [KLCov(fraction=0.3, kl_coef=0.5, **SUM), clip_cov(cov_low=0.1)])
def test_gradients_match_finite_differences(loss):
    batch = random_case()
    assert gradient(loss, batch) == pytest.approx(finite_differences(loss, batch), abs=1e-6)
