"""The fixed recipes, with no drawn one, reach what training reaches."""

import math
from functools import cache

import pytest
import torch
from in_process import subject_of

import rlparity
from rlparity.references import DPO, DPPO, PPO, GRPOAdvantage
from rlparity.worker.cases.generate import build_case
from rlparity.worker.cases.schedule import RICH, fixed_recipes

LOW, HIGH = 0.2, 0.28


@cache
def cases(claim):
    subject = subject_of(rlparity.target(claim)(lambda batch: batch.logp.sum()))
    return [build_case(subject, recipe, {}) for recipe in fixed_recipes(subject)]


def valid(case, name):
    return case.tensors[name][case.mask].double()


def log_ratios(case):
    return valid(case, "logp") - valid(case, "old_logp")


def between(values, low, high):
    return ((values > low) & (values < high)).any()


def runs_a_row(case):
    return case.mask[:, 0] + (case.mask[:, 1:] & ~case.mask[:, :-1]).sum(1)


def parts(case):
    return [rows for rank in case.split for rows in rank]


def whole_rows(case, least):
    far = (case.tensors["logp"] - case.tensors["old_logp"]).abs() > least
    return ((far | ~case.mask).all(1) & (case.mask.sum(1) > 1)).any()


def one_token(case, least):
    far = (case.tensors["logp"] - case.tensors["old_logp"]).abs() > least
    return (((far & case.mask).sum(1) == 1) & (case.mask.sum(1) > 1)).any()


def near(edge, side):
    return lambda c: between(side * (log_ratios(c).exp() / edge - 1), 1e-5, 5e-3)


TOKEN_REGIMES = {
    "right padding": lambda c: (c.mask[:, 0] & ~c.mask[:, -1]).any(),
    "left padding": lambda c: (~c.mask[:, 0] & c.mask[:, -1]).any(),
    "padding on both sides": lambda c: (~c.mask[:, 0] & ~c.mask[:, -1] & c.mask.any(1)).any(),
    "no padding": lambda c: c.mask.all(),
    "holes": lambda c: (runs_a_row(c) > 1).any(),
    "an empty row": lambda c: c.mask.any() and not c.mask.any(1).all(),
    "an empty micro-batch": lambda c: c.mask.any() and any(not c.mask[r].any() for r in parts(c)),
    "an all-false mask": lambda c: not c.mask.any(),
    "one row": lambda c: len(c.mask) == 1 < c.mask.sum(),
    "one token": lambda c: c.mask.sum() == 1,
    "as many rows as columns": lambda c: len(c.mask) == c.mask.shape[1] > 1,
    "thousands of tokens a row": lambda c: c.mask.shape[1] >= 2000 and c.mask.sum(1).max() > 1024,
    "a hundred rows": lambda c: len(c.mask) >= 100,
    "uneven micro-batches": lambda c: len({len(rows) for rows in parts(c)}) > 1,
    "a log-prob of 0": lambda c: (valid(c, "logp") == 0).any(),
    "a log-prob near -30": lambda c: between(valid(c, "logp"), -30, -28),
    "a log-ratio of 0": lambda c: (log_ratios(c) == 0).any(),
    "a log-ratio of 1e-6": lambda c: between(log_ratios(c).abs(), 5e-7, 2e-6),
    "just inside the lower clip": near(1 - LOW, 1),
    "just outside the lower clip": near(1 - LOW, -1),
    "just inside the upper clip": near(1 + HIGH, -1),
    "just outside the upper clip": near(1 + HIGH, 1),
    "a large log-ratio on one token": lambda c: one_token(c, 15),
    "a large log-ratio on a whole row": lambda c: whole_rows(c, 15),
    "overflow on one token": lambda c: one_token(c, 89),
    "overflow on a whole row": lambda c: whole_rows(c, 89),
    "advantages of both signs": lambda c: {-1, 1} <= set(valid(c, "advantages").sign().tolist()),
    "an advantage of exactly 0": lambda c: (valid(c, "advantages") == 0).any(),
    "float32": lambda c: c.dtype == torch.float32,
    "float64": lambda c: c.dtype == torch.float64,
} | {
    f"a log-ratio between {low} and {high}": lambda c, low=low, high=high: between(
        log_ratios(c), low, high
    )
    for low, high in [(-19, -10), (-10, -3), (-3, -1), (1, 3), (3, 10), (10, 19), (20, 80)]
}


def groups(case):
    rewards, group = case.tensors["rewards"].double(), case.tensors["group"]
    return [rewards[group == label] for label in group.unique()]


def spreads(case):
    return [float(each.max() - each.min()) for each in groups(case) if len(each) > 1]


GROUP_REGIMES = {
    "tiny rewards": lambda c: c.tensors["rewards"].abs().max() < 1e-4,
    "large rewards": lambda c: c.tensors["rewards"].abs().max() > 500,
    "seven equal rewards": lambda c: any(len(g) >= 7 and g.max() == g.min() for g in groups(c)),
    "nearly equal rewards": lambda c: (
        c.tensors["rewards"].min() > 0.01 and any(0 < spread < 0.01 for spread in spreads(c))
    ),
    "64 equal rewards": lambda c: any(len(g) >= 64 and g.max() == g.min() for g in groups(c)),
    "a group of one": lambda c: len(c.mask) > 1 and any(len(g) == 1 for g in groups(c)),
    "unequal groups": lambda c: len({len(g) for g in groups(c) if len(g) > 1}) > 1,
    "interleaved groups": lambda c: len(c.tensors["group"].unique_consecutive()) > len(groups(c)),
}


@pytest.mark.parametrize("regime", TOKEN_REGIMES)
def test_a_token_loss_meets(regime):
    claim = PPO(clip_low=LOW, clip_high=HIGH, aggregation="token_mean")
    assert any(TOKEN_REGIMES[regime](case) for case in cases(claim))


@pytest.mark.parametrize("regime", GROUP_REGIMES)
def test_an_advantage_meets(regime):
    assert any(GROUP_REGIMES[regime](case) for case in cases(GRPOAdvantage(std="sample")))


@pytest.mark.parametrize("longer", ["chosen", "rejected"])
def test_either_side_of_the_pairs_may_hold_the_longest_row(longer):
    lengths = [case.mask.sum(1) for case in cases(DPO(beta=0.1))[:RICH]]
    sign = 1 if longer == "chosen" else -1
    assert any(sign * (each[0::2].max() - each[1::2].max()) > 0 for each in lengths)


def test_edges_in_probability_differences_are_aimed_at_too():
    claim = DPPO(mask_low=0.2, mask_high=0.2, aggregation="token_sum")
    moved = torch.cat([valid(c, "logp").exp() - valid(c, "old_logp").exp() for c in cases(claim)])
    assert between(moved.abs() - 0.2, 0, 1e-3)
    assert between(moved.abs() - 0.2, -1e-3, 0)


def test_log_probs_are_at_most_zero_and_ordinary_filler_is_mild():
    for case in cases(None):
        for name in ("logp", "old_logp", "ref_logp"):
            tensor = case.tensors[name]
            assert -math.inf < tensor.min() <= tensor.max() <= 0
            assert (tensor[~case.mask] >= -5).all()
