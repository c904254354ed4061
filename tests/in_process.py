"""Runs the search on a function or a Target in this process."""

from functools import cache

from rlparity.api import Target
from rlparity.host.runs.drawing import draw_recipes
from rlparity.model.requests import EarlierFault, FileSource, Plan
from rlparity.references import PPO
from rlparity.worker.handlers.check import check_subject
from rlparity.worker.sides.remote import RemoteSide, answer
from rlparity.worker.targets.loading import declared_target
from rlparity.worker.targets.subject import Subject

_recipes = cache(draw_recipes)


def subject_of(target, name="losses/subject"):
    declared = target if isinstance(target, Target) else declared_target(target)
    return Subject(name, declared, FileSource(path="losses.py"))


def capped(settings):
    """A claim with a bound, `cap`, that can be set beyond the ratios of the first cases."""
    return PPO(clip_low=0.2, clip_high=0.2, dual_clip=settings["cap"], aggregation="token_mean")


def remote(subject, **how):
    """The subject as another worker's target: questions and answers go through the wire format."""
    return RemoteSide(lambda question: answer(subject, question.payload), subject.id, **how)


def check(target, seed=0, cases=10, name="losses/subject", **plan):
    recipes = _recipes(seed, cases) if cases else []
    plan = Plan(seed=seed, recipes=recipes, illustrate=False, **plan)
    return check_subject(subject_of(target, name), plan)


def earlier(finding):
    """As if it had been accepted."""
    return EarlierFault(case=finding.witness.case, output=finding.output, causes=finding.causes)


def outcomes(checked):
    return {result.check: result.outcome for result in checked.results}


def wrong(checked):
    return [finding for finding in checked.findings if finding.severity == "wrong"]
