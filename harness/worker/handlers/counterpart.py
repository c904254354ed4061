"""In an upstream's worker: the target that a user's loss claims to equal."""

import pickle
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from rlparity.families import FAMILIES, Domain, Draw, Field, Tensors
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.worker.cases.schedule import fixed_recipes
from rlparity.worker.checks.value import AgainstReference
from rlparity.worker.probes.probe import Mismatch
from rlparity.worker.rule.trial import Examiner, Input
from rlparity.worker.sides.local import LocalSide
from rlparity.worker.targets.loading import SuiteError
from rlparity.worker.targets.subject import Subject

DEPARTS = "departs from its own reference"


@dataclass(frozen=True, kw_only=True)
class Counterpart:
    version: str
    output: str
    reference: bytes | None
    """Pickled apart: an adapter's own class may import only beside its upstream."""
    why_no_reference: str
    family: str
    fields: list[tuple[str, str] | dict[str, Any]]
    """A built-in family's field by both names; or an adapter's own, which is drawn over here."""
    recipes: list[Recipe]
    domain: Domain
    exempt: Mapping[str, str]
    read: frozenset[str]


def describe_counterpart(subject: Subject, wanted: str, settings: Settings) -> Counterpart:
    """Of the output with that name, or else of the main one."""
    for name in settings.keys() - subject.defaults.keys():
        known = ", ".join(subject.defaults) or "none"
        raise SuiteError(f"{subject.id} has no setting {name!r}. It has {known}.")
    examiner, family = Examiner(LocalSide(subject)), subject.target.family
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
        reference = examiner.settled(reference, output, settings)
    return Counterpart(
        version=subject.version,
        output=output,
        reference=pickle.dumps(reference) if reference else None,
        why_no_reference=why,
        family=family.name,
        fields=[_portable(spec) for spec in family.fields],
        recipes=list(family.recipes),
        domain=subject.domain,
        exempt=dict(subject.target.exempt),
        read=frozenset(examiner.side.read),
    )


def draw_field(
    subject: Subject, name: str, recipe: Recipe, domain: Domain, tensors: Tensors, shared: Tensors
) -> tuple[Tensor, Tensors]:
    draw = Draw(replace(recipe, seed=zlib.crc32(f"{recipe.seed} {name}".encode())), domain)
    draw.tensors, draw.shared = tensors, shared
    return subject.target.family.by_name[name].draw(draw), draw.shared


def _portable(spec: Field) -> tuple[str, str] | dict[str, Any]:
    for family in FAMILIES.values():
        if family.by_name.get(spec.name) is spec:
            return family.name, spec.name
    return {name: value for name, value in vars(spec).items() if name != "draw"}
