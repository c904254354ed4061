"""PPO and CISPO as people write them, with a multiplied mask and no guard against overflow."""

import pytest
import torch
from in_process import check, wrong

import rlparity
from rlparity.host.limits import DEFAULT_CASES
from rlparity.references import CISPO, PPO

CLAIM = PPO(clip_low=0.2, clip_high=0.28, aggregation="token_mean")


def terms(batch, low=0.2, high=0.28):
    ratio = torch.exp(batch.logp.float() - batch.old_logp.float())
    advantages = batch.advantages.float()
    return -torch.min(ratio * advantages, ratio.clamp(1 - low, 1 + high) * advantages) * batch.mask


@rlparity.target(CLAIM)
def correct(batch):
    return terms(batch).sum() / batch.mask.sum()


@rlparity.target(CLAIM)
def padded(batch):
    return terms(batch).mean()


@rlparity.target(CLAIM)
def swapped(batch):
    return terms(batch, 0.28, 0.2).sum() / batch.mask.sum()


@rlparity.target(CISPO(clip_high=0.28, aggregation="token_mean"))
def live_weight(batch):
    weight = torch.exp(batch.logp - batch.old_logp).clamp(max=1.28)
    return -(weight * batch.advantages * batch.logp * batch.mask).sum() / batch.mask.sum()


@pytest.mark.parametrize("seed", range(20))
def test_the_correct_one_passes(seed):
    checked = check(correct, seed, DEFAULT_CASES)
    passed = {result.check for result in checked.results if result.outcome == "pass"}
    assert wrong(checked) == []
    assert passed >= {"runs", "value", "gradient", "padding", "order", "purity"}


@pytest.mark.parametrize(
    ("loss", "checks", "diagnosis"),
    [
        (padded, ["value", "gradient", "padding"], "Divides by the padded size"),
        (swapped, ["value", "gradient"], "Has its lower and upper clip swapped"),
        (live_weight, ["gradient"], "Lacks a stop-gradient"),
    ],
)
def test_a_faulty_one_fails(loss, checks, diagnosis):
    (finding,) = wrong(check(loss))
    assert finding.checks == checks
    assert finding.diagnosis.startswith(diagnosis)
