"""The published strategies give what they say, and shrink to a small example."""

import runpy

import pytest
import torch
from doc_examples import write_files
from hypothesis import Phase, find, given, settings
from hypothesis.stateful import run_state_machine_as_test

from rlparity import strategies
from rlparity.api import Domain

QUICK = settings(max_examples=40, derandomize=True, database=None, deadline=None)
SHRINKING = settings(QUICK, max_examples=500)


@QUICK
@given(strategies.batches(holes=False))
def test_by_default_rows_are_padded_on_the_right_and_none_is_empty(batch):
    assert Domain(padding="right", holes=False, empty_rows=False).admits({"mask": batch.mask})
    assert all(x.max() <= 0 for x in (batch.logp, batch.old_logp, batch.ref_logp))


@QUICK
@given(strategies.rollouts(vocabulary=5))
def test_a_rollouts_fields_run_along_its_response(rollouts):
    for each in rollouts:
        assert (
            each.mask.shape == each.old_logp.shape == each.advantages.shape == each.response.shape
        )
        assert each.mask[-1]
        assert torch.cat([each.prompt, each.response]).max() < 5


def test_a_mean_over_padding_shrinks_to_three_tokens():
    def counts_padding(batch):
        return (batch.logp * batch.mask).mean() != batch.logp[batch.mask].mean()

    batch = find(strategies.batches(max_width=4, holes=False), counts_padding, settings=SHRINKING)
    assert sorted(batch.mask.sum(1).tolist()) == [1, 2]


def test_empty_rows_and_left_padding_come_when_asked_for():
    asked = strategies.batches(max_width=3, padding="left", empty_rows=True, holes=False)
    batch = find(asked, lambda b: {0, 1} < set(b.mask.sum(1).tolist()), settings=SHRINKING)
    assert sorted(batch.mask.tolist()) == [[False, False], [False, True], [True, True]]


def test_interleaved_groups_shrink_to_two_groups():
    def interleaved(batch):
        return len(batch.group.unique_consecutive()) > len(batch.group.unique())

    batch = find(strategies.groups(), interleaved, settings=SHRINKING)
    assert set(batch.group.tolist()) == {0, 1}  # Their sizes may stop short of the least.


def test_a_size_that_cannot_be_is_refused_by_name():
    with pytest.raises(ValueError, match="max_size must be at least 4, not 3"):
        strategies.groups(min_size=4, max_size=3)


def test_the_guides_properties_hold(tmp_path):
    write_files("docs/guides/properties.md", tmp_path)
    names = runpy.run_path(str(tmp_path / "test_properties.py"))
    for name in ("test_no_advantage_no_gradient", "test_each_group_is_centred"):
        QUICK(names[name])()


def test_the_guides_coefficient_dies_in_one_stretch_of_one_token(tmp_path):
    write_files("docs/guides/properties.md", tmp_path)
    machine = runpy.run_path(str(tmp_path / "test_state.py"))["Coefficient"]
    with pytest.raises(AssertionError) as failure:
        run_state_machine_as_test(
            machine,
            settings=settings(QUICK, stateful_step_count=2, phases=[Phase.generate, Phase.shrink]),
        )
    (stretch,) = [each for each in failure.value.__notes__ if "stretch(" in each]
    assert "times=200" in stretch
    assert "mask=[[True]]" in stretch
