"""One of two targets that are compared: what may be asked of it, here or from another worker."""

import random
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import torch

from rlparity.api import Option
from rlparity.families import Domain, Draw
from rlparity.model.pairing import Identity, Question
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.worker import relay, variants
from rlparity.worker.case import Call, Case
from rlparity.worker.generate import draw_fields
from rlparity.worker.listing import brief
from rlparity.worker.observe import AdapterError, Observation
from rlparity.worker.probes import examine, judge
from rlparity.worker.saved import fields_needed
from rlparity.worker.suite import Subject, Suite
from rlparity.worker.trial import Examiner, Trial
from rlparity.worker.variants import Variant

WHOLE = "whole"
View = str
"""How a case is handed over: "whole", or as the probe "split", "unmasked", "detach",
"twin:NAME" or "poison:FIELD:VALUE" does it."""
ADAPTER_FAILED = "the adapter failed"


@dataclass(frozen=True)
class Outline:
    version: str
    options: Mapping[str, Option]
    outputs: list[str]
    """Those that are not only logged, the main one first."""
    domain: Domain
    stepwise: bool
    ranks: bool
    optional_mask: bool
    topic: str | None
    routes: list[str]
    """The views of those twins that run code of their own."""

    @property
    def defaults(self) -> Settings:
        return {name: option.default for name, option in self.options.items()}


def viewed(case: Case, view: View) -> Variant:
    if view == "split":
        return variants.in_parts(case)
    if view.startswith("poison"):
        _, name, value = view.split(":")
        return variants.poisoned(case, name, float(value))
    if view.startswith("twin:"):
        return Variant(f"through {view.removeprefix('twin:')}", Call(case.tensors, case.settings))
    label = {"unmasked": "with no mask", "detach": "with frozen inputs that require grad"}
    call = Call(
        case.tensors, case.settings, omit_mask=view == "unmasked", watch_frozen=view == "detach"
    )
    return Variant(label.get(view, ""), call)


class Side:
    def __init__(self, subject: Subject, device: str = "cpu") -> None:
        self.subject = subject
        self.examiner = Examiner(subject, device)

    def outline(self) -> Outline:
        subject, target = self.subject, self.subject.target
        return Outline(
            version=subject.version,
            options={
                name: Option(each.default, tuple(each.values), tuple(each.invalid))
                for name, each in target.options.items()
            },
            outputs=[output for output in target.claims if not subject.is_metric(output)],
            domain=subject.domain,
            stepwise=target.run_step is not None,
            ranks=target.ranks,
            optional_mask=target.optional_mask,
            topic=target.topic,
            routes=[f"twin:{twin.name}" for twin in target.twins if twin.own_code],
        )

    def trial(self, case: Case) -> Trial:
        """The case with only the settings that this side has, and with any field that it lacks."""
        family, tensors = self.subject.target.family, case.tensors
        if tensors.keys() != {"mask", *family.by_name}:
            rows, width = case.mask.shape
            draw = Draw(Recipe(rows=rows, width=width, seed=case.seed), self.subject.domain)
            tensors = {
                name: tensors.get(name, t.to(case.dtype) if t.is_floating_point() else t)
                for name, t in draw_fields(family, draw, case.mask).items()
            }
        settings = self.subject.overrides(case.settings)
        return Trial(self.examiner, replace(case, tensors=tensors, settings=settings))

    def see(self, trial: Trial, view: View) -> Observation:
        seed_everything(trial.case.seed)
        call = viewed(trial.case, view).call
        may_refuse = view == "detach" or trial.invalid_setting is not None
        try:
            if view.startswith("twin:"):
                twins = {f"twin:{twin.name}": twin for twin in self.subject.target.twins}
                call = replace(call, twin=twins[view])
            return self.examiner.observe(call, may_refuse)
        except Exception as error:
            cause = error if isinstance(error, AdapterError) else brief(error)
            text = f"{ADAPTER_FAILED} on {self.subject.version}: {cause}"
            return Observation(call, {}, frozenset(), raised=text)

    def see_all(self, asked: Sequence[tuple[Case, Sequence[View]]]) -> list[list[Observation]]:
        """Without their calls, which the asker has."""
        trials = [(self.trial(case), views) for case, views in asked]
        return [
            [replace(self.see(trial, view), call=Call({}, {})) for view in views]
            for trial, views in trials
        ]

    def verdicts(self, case: Case, output: str, probe: str | None = None) -> dict[str, bool]:
        """Whether each check holds on the case, of those that give a verdict."""
        trial = self.trial(case)
        try:
            if probe is not None:
                found = judge(trial, probe, output)
            else:
                found = [v for _, p, o, v in examine(trial, False) if o == output and p != "paper"]
        except AdapterError:
            return {}
        held = {verdict: True for verdict in found if isinstance(verdict, str)}
        return held | {verdict.check: False for verdict in found if not isinstance(verdict, str)}

    def fields_needed(self, settings: Settings) -> set[str]:
        return fields_needed(self.examiner, self.subject.overrides(settings))

    def identify(self, output: str, settings: Settings, seed: int) -> tuple[Identity, Settings]:
        """What the output computes, and that reference's fields."""
        from rlparity.worker.formulas.identify import identify_output

        return identify_output(self.subject, output, settings, seed)


def adapter_failed(observation: Observation) -> bool:
    return (observation.raised or "").startswith(ADAPTER_FAILED)


def seed_everything(seed: int) -> None:
    """So that a target that draws random numbers draws the same ones on both sides."""
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(seed % 2**32)


class _Remote:
    def __init__(self, target: str, device: str) -> None:
        self._target, self._device = target, device

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments: relay.ask(self._target, (self._device, method, arguments))


def remote_side(target: str, device: str = "cpu") -> Side:
    """The other worker's target. Only its methods that return plain data may be called."""
    return cast(Side, _Remote(target, device))


def answer(suite: Suite, question: Question) -> bytes:
    device, method, arguments = relay.decode(question.payload)
    with warnings.catch_warnings(action="ignore"):
        side = Side(suite.subject(question.target), device)
        return relay.encode(getattr(side, method)(*arguments))
