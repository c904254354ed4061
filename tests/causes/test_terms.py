"""A fault in how a term is added is named by that term, wherever the sum holds it."""

import pytest
from in_process import check, wrong

import rlparity
from rlparity.causes.formula import Convention
from rlparity.causes.terms import ScaledTerm
from rlparity.references import KL, Entropy, Reinforce, Scaled, Sum

MEAN = {"aggregation": "token_mean"}
POLICY = Reinforce(**MEAN)
PENALTY = Scaled(inner=KL(estimator="k2", **MEAN), factor=0.1)
BONUS = Scaled(inner=Entropy(**MEAN), factor=-0.05)
SUMS = {
    "to the right": Sum(first=POLICY, second=Sum(first=PENALTY, second=BONUS)),
    "to the left": Sum(first=Sum(first=POLICY, second=PENALTY), second=BONUS),
}


@pytest.mark.parametrize("nested", SUMS)
@pytest.mark.parametrize(
    ("beta", "bonus", "diagnosis"),
    [
        (0.0, 0.05, "Its KL term has no effect."),
        (0.1, -0.05, "Gives its Entropy term the opposite sign."),
        (0.01, 0.05, "Weighs its KL term 0.1 times as much as it should."),
        (0.0, 0.0, "None of the terms that it should add to the main one has any effect."),
    ],
)
def test_the_term_and_its_fault_are_named(nested, beta, bonus, diagnosis):
    @rlparity.target(SUMS[nested])
    def loss(b):
        logp, ref_logp, advantages, entropy = (
            each[b.mask] for each in (b.logp, b.ref_logp, b.advantages, b.entropy)
        )
        terms = -advantages * logp + beta * (logp - ref_logp) ** 2 / 2 - bonus * entropy
        return terms.sum() / max(len(terms), 1)

    assert [each.diagnosis for each in wrong(check(loss, cases=0))] == [diagnosis]


def test_a_second_fault_in_the_same_term_still_reaches_it():
    doubled = ScaledTerm("KL", 2.0).reference(Sum(first=POLICY, second=PENALTY))
    both = Convention("second.inner.estimator", "k3").reference(doubled)
    assert both.second == Scaled(inner=KL(estimator="k3", **MEAN), factor=0.2)


def test_without_that_term_nothing_changes():
    without = Sum(first=POLICY, second=BONUS)
    assert ScaledTerm("KL", 0.0).reference(without) == without
