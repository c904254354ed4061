from rlparity.references import KL, PPO, Scaled, Sum
from rlparity.references.core.conventions import (
    conventions,
    formula_part,
    same_path,
    with_convention,
)

CLIPPED = PPO(clip_low=0.2, clip_high=0.28, aggregation="token_mean")
PENALTY = KL(estimator="k3", aggregation="token_mean")
OBJECTIVE = Sum(first=CLIPPED, second=Scaled(inner=PENALTY, factor=0.1))


def test_a_nested_convention_is_varied_by_its_dotted_path():
    varied = with_convention(OBJECTIVE, "second.inner.estimator", "k2")
    assert conventions(varied) == conventions(OBJECTIVE) | {"second.inner.estimator": "k2"}
    assert varied.second.inner.estimator == "k2"
    assert formula_part(varied) == CLIPPED


def test_a_path_is_found_in_any_number_of_wrappers_and_in_no_other_term():
    twice = Scaled(inner=Scaled(inner=CLIPPED, factor=2.0), factor=3.0)
    assert same_path("clip_low", conventions(twice)) == "inner.inner.clip_low"
    assert same_path("factor", conventions(twice)) == "factor"
    assert same_path("estimator", conventions(OBJECTIVE)) is None
