import dataclasses

import pytest

from rlparity.references import KL, PPO, GRPOAdvantage, Scaled
from rlparity.references.core.conventions import parts
from rlparity.references.core.reference import choices, from_code

CLIPPED = PPO(clip_low=0.2, clip_high=0.28, aggregation="token_mean")


def test_a_reference_prints_as_the_code_that_makes_it_without_its_defaults():
    assert repr(CLIPPED) == 'PPO(clip_low=0.2, clip_high=0.28, aggregation="token_mean")'


def test_a_reference_is_frozen_and_takes_keywords_only():
    with pytest.raises(dataclasses.FrozenInstanceError):
        CLIPPED.clip_low = 0.1
    with pytest.raises(TypeError):
        GRPOAdvantage("sample")


@pytest.mark.parametrize(
    "bad", [{"aggregation": "token-mean"}, {"clip_low": -0.2}, {"dual_clip": float("nan")}]
)
def test_a_bad_field_is_refused_by_name(bad):
    with pytest.raises(ValueError, match=f"PPO: {next(iter(bad))}="):
        dataclasses.replace(CLIPPED, **bad)


def test_choices_come_from_the_annotations():
    allowed = choices(GRPOAdvantage(std=None))
    assert (allowed["std"], allowed["eps"]) == (("sample", "population", None), ())


@pytest.mark.parametrize("taken", [{"cap": from_code(10.0)}, {"estimator": from_code("k3")}])
def test_a_field_from_the_code_ends_independence_and_changes_nothing_else(taken):
    plain = KL(estimator="k3", cap=10.0, aggregation="token_mean")
    marked = dataclasses.replace(plain, **taken)
    wrapped = Scaled(inner=dataclasses.replace(marked, empty_rows="count"), factor=0.1)
    assert plain.independent
    assert [part.independent for _, part in parts(wrapped)] == [True, False]
    assert (marked, repr(marked)) == (plain, repr(plain))
