import pytest
from reference_cases import tokens_of

from rlparity.references.core.conventions import advanced
from rlparity.references.regularisers.controllers import (
    ProportionalKL,
    SteppedEntropyBonus,
    SteppedEntropyCoefficient,
)


@pytest.mark.parametrize(("kl", "factor"), [(0.11, 1.01), (5.0, 1.02), (0.0, 0.98)])
def test_the_coefficient_moves_by_the_clipped_error_at_each_call(kl, factor):
    tokens = tokens_of({"old_logp": [[-1.0]], "ref_logp": [[-1.0 - kl]]})
    first = ProportionalKL(beta=2.0, target=0.1, horizon=10)
    assert float(first(tokens).value) == pytest.approx(2 * factor)
    assert float(advanced(first, tokens)(tokens).value) == pytest.approx(2 * factor**2)


def test_the_entropy_coefficient_steps_within_its_bounds_and_applies_after_a_low_entropy():
    fields = {"coefficient": 0.1, "delta": 0.1, "target": 1.0, "low": 0.05, "high": 0.25}
    coefficient, bonus, seen = (
        SteppedEntropyCoefficient(**fields),
        SteppedEntropyBonus(**fields),
        [],
    )
    for entropy in (0.5, 0.5, 2.0, 2.0, 2.0):
        tokens = tokens_of({"entropy": [[entropy]]})
        seen += [float(each(tokens).value) for each in (coefficient, bonus)]
        coefficient, bonus = advanced(coefficient, tokens), advanced(bonus, tokens)
    assert seen[0::2] == pytest.approx([0.2, 0.25, 0.15, 0.05, 0.05])
    assert seen[1::2] == pytest.approx([0, -0.1, -0.5, 0, 0])
