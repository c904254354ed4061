import pytest
from reference_cases import tokens_of

from rlparity.references.core.conventions import advanced
from rlparity.references.regularisers.controllers import ProportionalKL


@pytest.mark.parametrize(("kl", "factor"), [(0.11, 1.01), (5.0, 1.02), (0.0, 0.98)])
def test_the_coefficient_moves_by_the_clipped_error_at_each_call(kl, factor):
    tokens = tokens_of({"old_logp": [[-1.0]], "ref_logp": [[-1.0 - kl]]})
    first = ProportionalKL(beta=2.0, target=0.1, horizon=10)
    assert float(first(tokens).value) == pytest.approx(2 * factor)
    assert float(advanced(first, tokens)(tokens).value) == pytest.approx(2 * factor**2)
