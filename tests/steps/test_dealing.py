"""The micro-batches that a trainer made are read off the ids that reach the model."""

from types import SimpleNamespace

import pytest
import torch

from rlparity.steps.dealing import end_to_end, micro_batches_seen, with_twins_swapped

A, B, C = [2, 3, 4, 5], [6, 7, 8], [3, 4]
JOB = SimpleNamespace(
    rollouts=[
        SimpleNamespace(prompt=torch.tensor(ids[:1]), response=torch.tensor(ids[1:]))
        for ids in (A, B, C)
    ]
)


@pytest.mark.parametrize(
    ("forwards", "split"),
    [
        pytest.param([[A + B, C]], [[[0, 1], [2]]], id="a row inside another"),
        pytest.param([[[0, 0, *C, *A]], [B]], [[[0, 2]], [[1]]], id="padded, on two ranks"),
        pytest.param([[A[:-1], B[:-1] + C]], [[[0], [1, 2]]], id="without last tokens"),
        pytest.param([[B + C, A[:2]]], [[[1, 2], [0]]], id="a long row cut"),
        pytest.param([[A, C], [B, A]], [[[0], [2]], [[1]]], id="a copy that fills a rank up"),
        pytest.param([[A, C]], None, id="a row is missing"),
    ],
)
def test_micro_batches(forwards, split):
    assert micro_batches_seen(JOB, forwards, cut=False) == split


def test_a_row_is_not_read_across_two_others():
    passes = [torch.tensor([[*B, 2, 3, 4], [5, *C, 0, 0, 0]]), torch.tensor([A])]
    forwards = [list(map(end_to_end, passes))]
    assert micro_batches_seen(JOB, forwards, cut=False) == [[[1, 2], [0]]]


def test_ranks_that_cut_each_sequence_are_one():
    forwards = [[A[:2], B], [A[2:], [*C, 0]]]
    assert micro_batches_seen(JOB, forwards, cut=True) == [[[0], [1, 2]]]


def test_rows_with_the_same_ids_may_have_changed_places():
    first, second, _ = JOB.rollouts
    job = SimpleNamespace(rollouts=[first, second, first, first])
    others = with_twins_swapped(job, [[[0, 1], [2, 3]]])
    assert sorted(others) == [[[[1, 2], [0, 3]]], [[[1, 3], [0, 2]]]]
    assert with_twins_swapped(JOB, [[[0], [1, 2]]]) == []
