"""A tie between tokens is excused under a setting that leaves the loss with no reference, too."""

import pytest
import torch
from in_process import subject_of

from rlparity.api import Claim, Option, Target
from rlparity.model.recipe import Recipe
from rlparity.references.policy.covariance import KLCov
from rlparity.worker.checks.order import Reordered
from rlparity.worker.rule.trial import Examiner

CLAIMED = KLCov(fraction=0.1, kl_coef=1.0, aggregation="token_mean")


def top_covariance(batch):
    logp, advantages = batch.logp.detach()[batch.mask], batch.advantages[batch.mask]
    covariance = (logp - logp.mean()) * (advantages - advantages.mean())
    return covariance.round(decimals=4).argmax()


def order_holds(choose, rows, seed):
    def run(batch, settings):
        log_ratio = (batch.logp - batch.old_logp)[batch.mask]
        terms = -batch.advantages[batch.mask] * log_ratio.exp()
        return terms.sum() + log_ratio[choose(batch)].abs()

    claim = Claim(lambda settings: CLAIMED if settings["mode"] == "mean" else None)
    target = Target(run=run, claims={"loss": claim}, options={"mode": Option("mean", ["sum"])})
    recipe = Recipe(rows=rows, width=1, layout="full", seed=seed)
    trial = Examiner(subject_of(target)).trial(recipe, {"mode": "sum"})
    return Reordered().verdicts(trial, "loss") == ["order"]


@pytest.mark.parametrize("seed", range(4))
def test_two_tokens_always_tie_in_their_covariance(seed):
    assert order_holds(top_covariance, 2, seed)


def test_a_choice_by_position_among_tokens_that_do_not_tie_is_wrong():
    assert not all(order_holds(lambda _: torch.tensor(0), 5, seed) for seed in range(4))
