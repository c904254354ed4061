from rlparity.references import KL, PPO, Scaled, Sum
from rlparity.references.core.conventions import conventions, formula_part, with_convention

CLIPPED = PPO(clip_low=0.2, clip_high=0.28, aggregation="token_mean")
PENALTY = KL(estimator="k3", aggregation="token_mean")
OBJECTIVE = Sum(first=CLIPPED, second=Scaled(inner=PENALTY, factor=0.1))


def test_a_nested_convention_is_varied_by_its_dotted_path():
    varied = with_convention(OBJECTIVE, "second.inner.estimator", "k2")
    assert conventions(varied) == conventions(OBJECTIVE) | {"second.inner.estimator": "k2"}
    assert varied.second.inner.estimator == "k2"
    assert formula_part(varied) == CLIPPED
