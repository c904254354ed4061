"""A target under test, and what another worker needs to know of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rlparity.api import Formula, Option, Target, Twin
from rlparity.families import Domain
from rlparity.families.transformations import Transformations
from rlparity.model.requests import Source, UpstreamSource
from rlparity.model.witness import Settings
from rlparity.references import Reference

USER_VERSION = "local"


@dataclass(frozen=True)
class Subject:
    """A target, with its id and where it came from. It ignores settings that it does not have."""

    id: str
    target: Target
    source: Source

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
        return self.target.domain or self.target.family.domain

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

    def resolve(self, formula: Formula, settings: Settings) -> Reference | None:
        if formula is None or isinstance(formula, Reference):
            return formula
        return formula(self.all_settings(settings))


def version_of(source: Source) -> str:
    return source.release.version if isinstance(source, UpstreamSource) else USER_VERSION


@dataclass(frozen=True)
class Outline:
    """A subject as plain data."""

    version: str
    options: Mapping[str, Option]
    defaults: Settings
    results: list[str]
    fields: frozenset[str]
    domain: Domain
    stepwise: bool
    ranks: bool
    optional_mask: bool
    topic: str | None
    routes: list[str]
    """The names of those twins that run code of their own."""


def outline_of(subject: Subject) -> Outline:
    target = subject.target
    return Outline(
        version=subject.version,
        options={
            name: Option(each.default, tuple(each.values), tuple(each.invalid))
            for name, each in target.options.items()
        },
        defaults=subject.defaults,
        results=subject.results,
        fields=frozenset(target.family.by_name),
        domain=subject.domain,
        stepwise=target.run_step is not None,
        ranks=target.ranks,
        optional_mask=target.optional_mask,
        topic=target.topic,
        routes=[twin.name for twin in target.twins if twin.own_code],
    )
