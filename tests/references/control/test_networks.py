import pytest
import torch
from torch.distributions import Independent, Normal, kl_divergence

from rlparity.references import Tokens
from rlparity.references.control.networks import Gaussian, distance, least


def two_tokens():
    return Tokens({}, torch.zeros(2, dtype=torch.long), 1)


def test_the_gaussian_agrees_with_torch_distributions():
    draws = torch.rand(5, 4, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    first, second = Gaussian(draws[0], draws[1] + 0.5), Gaussian(draws[2], draws[3] + 0.5)
    p, q = (Independent(Normal(*policy), 1) for policy in (first, second))
    torch.testing.assert_close(first.log_prob(draws[4]), p.log_prob(draws[4]))
    torch.testing.assert_close(first.entropy(), p.entropy())
    torch.testing.assert_close(first.kl_to(second), kl_divergence(p, q))


@pytest.mark.parametrize(
    ("kind", "expected"), [("l2", [0.25, 9]), ("l1", [0.5, 3]), ("smooth_l1", [0.125, 2.5])]
)
def test_distances(kind, expected):
    assert distance(two_tokens(), torch.tensor([0.5, -3.0]), kind).tolist() == expected


def test_a_tie_between_critics_is_an_edge():
    tokens = two_tokens()
    assert least(tokens, torch.tensor([[1.0, 5.0], [1.0, 2.0]])).tolist() == [1, 2]
    assert tokens.edges[0].margin.tolist() == [0, 3]
