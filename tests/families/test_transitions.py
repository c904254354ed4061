from dataclasses import replace

import pytest
import torch

from rlparity.families import Domain, Draw
from rlparity.families.transitions import EPISODES, TRANSITIONS
from rlparity.model.recipe import ORDINARY_LOG_RATIO, Recipe
from rlparity.references.control.networks import gaussian


def drawn(recipe, family=TRANSITIONS):
    draw = Draw(recipe, Domain())
    return family.fill(draw)


def log_ratios(batch):
    policy = gaussian(batch["actor"], batch["observation"])
    return (policy.log_prob(batch["action"]) - batch["old_logp"])[batch["mask"]]


def test_the_fixed_recipes_reach_every_kind_of_ending_inside_a_row():
    endings = set()
    for seed, recipe in enumerate(TRANSITIONS.recipes, start=1):
        batch = drawn(replace(recipe, seed=seed))
        inside = batch["mask"][:, :-1] & batch["mask"][:, 1:]
        flags = (batch[name][:, :-1][inside].tolist() for name in ("terminated", "truncated"))
        endings |= set(zip(*flags, strict=True))
    assert endings == {(False, False), (True, False), (False, True), (True, True)}


@pytest.mark.parametrize(
    ("episodes", "expected"),
    [("unbroken", [False, False]), ("terminated", [True, False]), ("truncated", [False, True])],
)
def test_a_recipe_decides_how_episodes_end(episodes, expected):
    batch = drawn(Recipe(rows=8, episodes=episodes))
    assert [bool(batch[name].any()) for name in ("terminated", "truncated")] == expected


@pytest.mark.parametrize(("family", "name"), [(TRANSITIONS, "observation"), (EPISODES, "values")])
def test_the_next_state_is_the_following_step_only_within_an_episode(family, name):
    batch = drawn(Recipe(rows=8, layout="full"), family)
    same = (batch[f"next_{name}"][:, :-1] == batch[name][:, 1:]).reshape(8, 5, -1).all(-1)
    assert torch.equal(same, ~(batch["terminated"] | batch["truncated"])[:, :-1])


def test_ratios_fall_on_both_sides_of_a_clip_range_and_inside_it():
    ratios = log_ratios(drawn(replace(TRANSITIONS.recipes[0], seed=1))).exp()
    assert set(torch.bucketize(ratios, torch.tensor([0.8, 1.2])).tolist()) == {0, 1, 2}


def test_log_ratios_stay_ordinary():
    largest = log_ratios(drawn(Recipe(ratios="row", magnitude=700.0))).max()
    assert largest == pytest.approx(ORDINARY_LOG_RATIO)
