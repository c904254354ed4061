"""In an upstream's worker: the target that a user's loss claims to equal."""

import pickle
import zlib
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

from rlparity.families import Domain, Draw, Tensors
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.worker.cases.schedule import fixed_recipes
from rlparity.worker.checks.value import AgainstReference
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.rule.trial import Examiner, Input
from rlparity.worker.targets.loading import SuiteError
from rlparity.worker.targets.subject import Subject

DEPARTS = "departs from its own reference"


class Counterpart(NamedTuple):
    output: str
    reference: bytes | None
    """Pickled apart: an adapter's own class may import only beside its upstream."""
    why_no_reference: str
    read: frozenset[str]


def describe_counterpart(subject: Subject, wanted: str, settings: Settings) -> Counterpart:
    """Of the output with that name, or else of the main one."""
    if subject.target.trainer is not None:
        raise SuiteError(f"{subject.id} is a whole training step, which no loss can equal")
    for name in settings.keys() - subject.defaults.keys():
        known = ", ".join(subject.defaults) or "none"
        raise SuiteError(f"{subject.id} has no setting {name!r}. It has {known}.")
    examiner = Examiner(subject)
    seen = examiner.side(examiner.trial(Recipe(), settings).case.call(may_refuse=True))
    if seen.raised is not None:
        raise SuiteError(f"with these settings {subject.id} raises {seen.raised}")
    output = wanted if wanted in subject.target.claims else subject.main_output
    if output not in seen.outputs:
        raise SuiteError(f"with these settings {subject.id} gives no {output!r}")
    if not seen.outputs[output].finite:
        raise SuiteError(f"with these settings {subject.id} is not finite on an ordinary batch")
    try:
        reference = subject.reference(output, settings)
    except (LookupError, TypeError, ValueError) as error:
        raise SuiteError(f"{subject.id} is not defined with these settings: {error}") from None

    trials = [examiner.trial(recipe, settings) for recipe in fixed_recipes(subject)]
    why = "has no reference with these settings"
    if any(isinstance(v, Mismatch) for t in trials for v in AgainstReference().rerun(t, output)):
        reference, why = None, DEPARTS
    emptied = [trial for trial in trials if trial.has_empty_row and trial.input is Input.ORDINARY]
    if reference and emptied and not any(trial.base.is_broken(output) for trial in emptied):
        reference = examiner.empty_rows.settled(reference, output, settings)
    pickled = pickle.dumps(reference) if reference else None
    return Counterpart(output, pickled, why, frozenset(examiner.side.read))


def draw_field(
    subject: Subject, name: str, recipe: Recipe, domain: Domain, tensors: Tensors, shared: Tensors
) -> tuple[Tensor, Tensors]:
    draw = Draw(replace(recipe, seed=zlib.crc32(f"{recipe.seed} {name}".encode())), domain)
    draw.tensors, draw.shared = tensors, shared
    return subject.target.family.by_name[name].draw(draw), draw.shared
