from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import pytest

from rlparity.host.runs.drawing import draw_recipes
from rlparity.model.recipe import ORDINARY_LOG_RATIO, Recipe


@pytest.fixture(scope="module")
def recipes():
    return draw_recipes(0, 400)


def test_a_seed_repeats_and_a_larger_count_extends_it(recipes):
    assert len(recipes) == 400
    assert draw_recipes(0, 45) == recipes[:45]
    assert draw_recipes(1, 5) != recipes[:5]
    assert draw_recipes(0, 0) == []


def test_recipes_differ_in_structure_and_in_tensors(recipes):
    assert len({replace(recipe, seed=0) for recipe in recipes}) == 400
    assert len({recipe.seed for recipe in recipes}) == 400


def test_every_regime_is_drawn(recipes):
    regimes = {k: hint for k, hint in get_type_hints(Recipe).items() if get_origin(hint) is Literal}
    assert len(regimes) >= 10
    for name, hint in regimes.items():
        assert {getattr(recipe, name) for recipe in recipes} >= set(get_args(hint)), name


def test_a_recipe_is_sometimes_tall_or_wide_but_never_both(recipes):
    assert max(recipe.rows for recipe in recipes) > 64
    assert max(recipe.width for recipe in recipes) > 1000
    assert max(recipe.rows * recipe.width for recipe in recipes) <= 8000


def test_about_one_recipe_in_eight_is_extreme(recipes):
    extreme = [recipe for recipe in recipes if abs(recipe.magnitude) > ORDINARY_LOG_RATIO]
    assert 25 <= len(extreme) <= 75
    assert {recipe.ratios for recipe in extreme} == {"token", "row"}
    assert {recipe.magnitude > 0 for recipe in extreme} == {True, False}


def test_drawing_leaves_nothing_in_the_working_directory(write):
    draw_recipes(3, 1)
    assert [path.name for path in Path().iterdir()] == [".git"]
