from dataclasses import replace

import pytest
from sample_runs import plot, witness

from rlparity.model.witness import Exhibit, Numbers
from rlparity.report.chart import BOTTOM, TOP, chart
from rlparity.report.grid import grids


def marks(grid):
    return {
        line.label: [c.differs for c in line.cells]
        for line in grid.lines
        if line.kind == "observed"
    }


def exhibit(logp, gradient, mask=None):
    mask = mask or [[True] * len(row) for row in logp]
    observed = Numbers(value=1.0, gradients={"logp": gradient} if gradient else {})
    return Exhibit(label="", batch={"mask": mask, "logp": logp}, observed=observed)


def test_a_padded_token_is_compared_with_itself_wherever_it_moved():
    first, padded = grids(witness(), "loss")
    assert marks(first) == {"loss": [False], "gradient on logp": [False]}
    assert marks(padded) == {"loss": [True], "gradient on logp": [False, True]}
    assert [cell.masked for cell in padded.lines[1].cells] == [True, False]


def test_a_gradient_in_a_masked_slot_is_marked():
    leaking = exhibit([[-1.0, -2.0]], [[0.25, 0.25]], mask=[[True, False]])
    assert marks(grids(witness(second=leaking), "loss")[1])["gradient on logp"] == [False, True]


def test_reordered_rows_are_compared_with_themselves():
    before = exhibit([[-1.0], [-2.0], [-3.0]], [[1.0], [2.0], [3.0]])
    after = exhibit([[-3.0], [-1.0], [-2.0]], [[3.0], [1.0], [9.0]])
    shown = replace(witness("order"), exhibits=[before, after], expected=None)
    assert marks(grids(shown, "loss")[1])["gradient on logp"] == [False, False, True]


def test_a_missing_gradient_is_shown_as_zero():
    (grid,) = grids(replace(witness(), exhibits=[exhibit([[-1.0]], None)]), "loss")
    assert [(line.cells[0].text, line.cells[0].differs) for line in grid.lines[-2:]] == [
        ("0", True),
        ("0.25", False),
    ]


def test_a_large_witness_is_cut_and_says_so():
    large = [[-1.0] * 2100] * 100
    (grid,) = grids(replace(witness(), exhibits=[exhibit(large, large)], expected=None), "loss")
    assert len(grid.lines[0].cells) <= 24
    assert "of 100 × 2100" in grid.cut


def test_a_non_finite_point_leaves_a_gap_in_its_line():
    assert chart(plot()).lines[0].path.count("M") == 2


@pytest.mark.parametrize(
    "values", [[0.0] * 4, ["nan"] * 4, [1e-320, 0, 0, 0], [1e308, -1e299, 1e299, "inf"]]
)
def test_any_series_gets_a_usable_axis(values):
    ticks = chart(replace(plot(), series={"target": values})).y_ticks
    assert 2 <= len(ticks) <= 8
    assert all(TOP <= position <= BOTTOM for position, _ in ticks)
