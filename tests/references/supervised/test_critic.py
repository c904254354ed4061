import pytest
from reference_cases import finite_differences, gradient, random_case, value

from rlparity.references import ValueLoss


@pytest.mark.parametrize(
    ("clip", "new", "target", "loss", "slope"),
    [
        (None, 2.0, 3.0, 0.5, -1.0),
        pytest.param(0.5, 0.25, 3.0, 2.75**2 / 2, -2.75, id="inside the range"),
        pytest.param(0.5, 2.0, 3.0, 2.5**2 / 2, 0.0, id="too far towards the return"),
        pytest.param(0.5, -2.0, 3.0, 12.5, -5.0, id="too far away from it"),
        pytest.param(0.5, 4.0, 1.0, 4.5, 3.0, id="past it"),
    ],
)
def test_value_loss_takes_the_worse_of_the_clipped_and_unclipped(clip, new, target, loss, slope):
    reference = ValueLoss(clip=clip, aggregation="token_sum")
    case = {"values": [[0.0]], "new_values": [[new]], "returns": [[target]]}
    assert value(reference, case) == pytest.approx(loss)
    assert gradient(reference, case, "new_values") == pytest.approx([slope])


def test_value_loss_gradient_matches_finite_differences():
    reference, case = ValueLoss(clip=0.3, aggregation="token_mean"), random_case()
    numeric = finite_differences(reference, case, "new_values")
    assert gradient(reference, case, "new_values") == pytest.approx(numeric, abs=1e-7)
