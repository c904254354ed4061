"""In an upstream's worker: the target that a user's loss claims to equal."""

import difflib
import pickle
import warnings
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from rlparity.api import Equality
from rlparity.families import FAMILIES, Domain, Draw, Field, Tensors
from rlparity.model.recipe import Recipe
from rlparity.model.requests import AskUpstream
from rlparity.worker import relay
from rlparity.worker.case import Call
from rlparity.worker.listing import brief
from rlparity.worker.observe import Measurement, Observer
from rlparity.worker.probes import judge
from rlparity.worker.schedule import fixed_recipes
from rlparity.worker.suite import Subject, Suite, SuiteError
from rlparity.worker.trial import Examiner, Failure


@dataclass(frozen=True, kw_only=True)
class Description:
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


def answer(suite: Suite, request: AskUpstream) -> bytes:
    equality, method, arguments = relay.decode(request.payload)
    with warnings.catch_warnings(action="ignore"):
        return relay.encode(getattr(Counterpart(suite, equality), method)(*arguments))


class Counterpart:
    def __init__(self, suite: Suite, equality: Equality) -> None:
        self.subject = _subject(suite, equality)
        self.settings = self.subject.overrides(dict(equality.settings))

    def describe(self, wanted: str) -> Description:
        """Of the output with that name, or else of the main one."""
        subject, family = self.subject, self.subject.target.family
        examiner = Examiner(subject)
        first = examiner.trial(Recipe(), self.settings)
        seen = examiner.observe(Call(first.case.tensors, self.settings), may_refuse=True)
        if seen.raised is not None:
            raise SuiteError(f"with these settings {subject.id} raises {seen.raised}")
        output = wanted if wanted in subject.target.claims else subject.main_output
        if output not in seen.outputs:
            raise SuiteError(f"with these settings {subject.id} gives no {output!r}")
        if not seen.outputs[output].finite:
            raise SuiteError(f"with these settings {subject.id} is not finite on an ordinary batch")
        try:
            reference = subject.reference(output, self.settings)
        except (LookupError, TypeError, ValueError) as error:
            raise SuiteError(f"{subject.id} is not defined with these settings: {error}") from None

        trials = [examiner.trial(recipe, self.settings) for recipe in fixed_recipes(subject)]
        why = "has no reference with these settings"
        if any(isinstance(v, Failure) for t in trials for v in judge(t, "reference", output)):
            reference, why = None, "departs from its own reference"
        emptied = [t for t in trials if t.has_empty_row and t.tokens and not t.extreme]
        if reference and emptied and not any(trial.base.is_broken(output) for trial in emptied):
            reference = examiner.settled(reference, output, first.case)
        return Description(
            version=subject.version,
            output=output,
            reference=pickle.dumps(reference) if reference else None,
            why_no_reference=why,
            family=family.name,
            fields=[_portable(spec) for spec in family.fields],
            recipes=list(family.recipes),
            domain=subject.domain,
            exempt=dict(subject.target.exempt),
            read=frozenset(examiner.observe.read),
        )

    def measure(self, output: str, tensors: Tensors) -> Measurement | None:
        """None where it raises or is not finite: there is then nothing to be equal to."""
        tensors = {name: _at_least_float32(tensor) for name, tensor in tensors.items()}
        seen = Observer(self.subject)(Call(tensors, self.settings)).outputs.get(output)
        return seen if seen is not None and seen.finite else None

    def draw(
        self, name: str, recipe: Recipe, domain: Domain, tensors: Tensors, shared: Tensors
    ) -> tuple[Tensor, Tensors]:
        draw = Draw(replace(recipe, seed=zlib.crc32(f"{recipe.seed} {name}".encode())), domain)
        draw.tensors, draw.shared = tensors, shared
        return self.subject.target.family.by_name[name].draw(draw), draw.shared


def _subject(suite: Suite, equality: Equality) -> Subject:
    name = equality.target
    if name not in suite.catalogue.targets:
        raise SuiteError(f"there is no target {name}.{_hint(name, suite.catalogue.targets)}")
    try:
        subject = suite.subject(name)
    except Exception as error:
        raise SuiteError(f"the adapter does not fit this release: {brief(error)}") from None
    for setting in equality.settings:
        if setting not in subject.defaults:
            known = ", ".join(subject.defaults) or "none"
            raise SuiteError(f"{name} has no setting {setting!r}. It has {known}.")
    return subject


def _hint(given: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(given, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def _portable(spec: Field) -> tuple[str, str] | dict[str, Any]:
    for family in FAMILIES.values():
        if family.by_name.get(spec.name) is spec:
            return family.name, spec.name
    return {name: value for name, value in vars(spec).items() if name != "draw"}


def _at_least_float32(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.bfloat16, torch.float16) else tensor
