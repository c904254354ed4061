"""A target under test, and what another worker needs to know of it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NoReturn

from torch import Tensor

from rlparity.api import Claim, Formula, Option, Target, Trainer, Twin
from rlparity.families import FAMILIES, Domain, Draw, Family, Field
from rlparity.families.transformations import Transformations
from rlparity.model.requests import Source, UpstreamSource
from rlparity.model.targets import USER_VERSION
from rlparity.model.training_run import Reached
from rlparity.model.witness import Settings
from rlparity.references import Reference


@dataclass(frozen=True)
class Subject:
    """A target, with its id and where it came from. It ignores settings that it does not have."""

    id: str
    target: Target
    source: Source
    run: Reached | None = None
    """The one run whose settings and shape its cases have."""
    neighbours: Callable[[], Iterable["Subject"]] = field(default=tuple, compare=False)
    """The other function targets of its file or upstream, which may share its code."""

    def as_in(self, run: Reached | None) -> "Subject":
        """Without the checks whose input that run's trainer never makes."""
        if run is None:
            return self
        target, options = self.target, {}
        for name, each in target.options.items():
            suited = [run.suited[name]] if name in run.suited else []
            options[name] = replace(each, values=[*suited, *each.values], invalid=())
        exempt = {"detach": "a trainer hands the old log-probs and the advantages over as data"}
        if target.trainer:
            exempt["ties"] = "the run's estimator meets tied groups as a function"
        return replace(self, run=run).having(
            options=options,
            domain=replace(
                self.domain, equal_parts=self.domain.equal_parts or run.shape.equal_micro_batches
            ),
            ranks=target.ranks and run.shape.ranks > 1,
            exempt={**exempt, **target.out_of_reach, **target.exempt},
        )

    def having(self, **fields: Any) -> "Subject":
        return replace(self, target=replace(self.target, **fields))

    @property
    def version(self) -> str:
        return version_of(self.source)

    @cached_property
    def defaults(self) -> Settings:
        return {name: option.default for name, option in self.target.options.items()}

    @property
    def domain(self) -> Domain:
        own, whole = self.target.domain, self.target.family.domain
        return whole.shared_with(own) if own and self.target.trainer else own or whole

    @property
    def trainer(self) -> Trainer:
        assert self.target.trainer is not None
        return self.target.trainer

    def is_update(self, output: str) -> bool:
        """Whether the output is a step's gradient on the model's parameters."""
        return self.target.trainer is not None and output == self.main_output

    @cached_property
    def transform(self) -> Transformations:
        family = self.target.family
        return family.transformations(family.by_name, self.domain)

    @cached_property
    def twins(self) -> dict[str, Twin]:
        return {twin.name: twin for twin in self.target.twins}

    @property
    def main_output(self) -> str:
        return next(iter(self.target.claims))

    @cached_property
    def results(self) -> list[str]:
        """The outputs that are not only logged, the main one first."""
        return [output for output, claim in self.target.claims.items() if not claim.metric]

    @property
    def draws_random_numbers(self) -> bool:
        return "purity" in self.target.exempt

    def is_metric(self, output: str) -> bool:
        return output not in self.results

    def overrides(self, settings: Settings) -> Settings:
        """Those settings that this target has and that differ from its defaults."""
        return {k: v for k, v in settings.items() if self.defaults.get(k, v) != v}

    def all_settings(self, settings: Settings) -> Settings:
        return self.defaults | self.overrides(settings)

    def invalid_setting(self, settings: Settings) -> str | None:
        options = self.target.options
        return next(
            (k for k, v in settings.items() if k in options and v in options[k].invalid), None
        )

    def reference(self, output: str, settings: Settings) -> Reference | None:
        claim = self.target.claims.get(output)
        return None if claim is None else self.resolve(claim.reference, settings)

    def depends(self, output: str, settings: Settings, others: Settings) -> bool:
        """Whether the output has another formula under the one than under the other."""
        return self.reference(output, settings) != self.reference(output, others)

    def resolve(self, formula: Formula, settings: Settings) -> Reference | None:
        if formula is None or isinstance(formula, Reference):
            return formula
        # A run may hold any value. One that a claim cannot take leaves it without a formula.
        with suppress(*(ValueError, LookupError, TypeError) if self.run else ()):
            return formula(self.all_settings(settings))
        return None


def version_of(source: Source) -> str:
    return source.release.version if isinstance(source, UpstreamSource) else USER_VERSION


def outline_of(subject: Subject) -> Subject:
    """Without the code of its adapter and its upstream, so that another worker can be sent it."""
    target, family = subject.target, subject.target.family
    return replace(subject, neighbours=tuple).having(
        run=target.run and elsewhere,
        run_step=target.run_step and elsewhere,
        trainer=target.trainer
        and Trainer(step=elsewhere, micro_batches=target.trainer.micro_batches),
        claims={output: Claim(metric=claim.metric) for output, claim in target.claims.items()},
        options={
            k: Option(o.default, [*o.values], [*o.invalid]) for k, o in target.options.items()
        },
        twins=[Twin(twin.name, elsewhere, own_code=twin.own_code) for twin in target.twins],
        family=Family(family.name, list(map(_portable, family.fields)), list(family.recipes)),
        domain=subject.domain,
        exempt=dict(target.exempt),
        location=None,
    )


def elsewhere(*_: object) -> NoReturn:
    raise RuntimeError("this code is in another worker")


def _portable(spec: Field) -> Field:
    home = next((f.name for f in FAMILIES.values() if f.by_name.get(spec.name) is spec), None)
    return replace(spec, draw=partial(_built_in, home, spec.name) if home else elsewhere)


def _built_in(family: str, name: str, draw: Draw) -> Tensor:
    return FAMILIES[family].by_name[name].draw(draw)
