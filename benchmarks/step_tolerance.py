"""How far a step's gradient is from the reference's, in the scale of the tolerance."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from catalogue import reachable
from live import environment_of
from quality import correct_steps, faulty_steps
from release_runs import IN_WORKER

from rlparity.host.runs.drawing import draw_recipes
from rlparity.host.upstreams.environments import Environment, file_environment
from rlparity.host.workers.process import Worker
from rlparity.model.recipe import Recipe
from rlparity.model.requests import ListTargets

DRAWN, SEED = 20, 7
WITH_SOUND_BUSY_SETTINGS = ("verl", "trl", "prime-rl", "openrlhf")


def errors(
    environment: Environment, recipes: list[Recipe], only: str | None = None, busy: bool = False
) -> list[list[float]]:
    """By target and by case."""
    with Worker(replace(environment, paths=[*environment.paths, IN_WORKER]), 900) as worker:
        targets = [only] if only else [each.id for each in worker.ask(ListTargets()).targets]
        asked = {"handler": "requests_of_tests:rounding", "recipes": recipes, "busy": busy}
        return [worker.ask(SimpleNamespace(target=each, **asked)) for each in targets]


def measure(small: bool = False) -> dict[str, object]:
    recipes = draw_recipes(SEED, 1 if small else DRAWN)
    names = ["openrlhf"] if small else [*reachable(True, False), *reachable(False, False)]
    sound = {
        name: errors(
            environment_of(name), recipes, f"{name}/step", name in WITH_SOUND_BUSY_SETTINGS
        )
        for name in names
        if name != "torchrl"
    }
    figures: dict[str, object] = {}
    if not small:
        correct, faulty = (_environment(each.__file__) for each in (correct_steps, faulty_steps))
        sound["the correct steps"] = errors(correct, recipes)
        figures["the faulty step that errs least"] = min(map(max, errors(faulty, [])))
    for name, by_target in sound.items():
        figures[f"{name}: cases"] = sum(map(len, by_target))
        figures[f"{name}: largest error"] = max(map(max, by_target))
    return figures


def _environment(file: str) -> Environment:
    environment = file_environment(Path(file))
    return replace(environment, paths=[*environment.paths, IN_WORKER.parent])
