"""A check, the probes by which it judges a case, and the mismatch that a probe may find."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import Field, astuple, dataclass, field, replace
from enum import IntEnum
from typing import Any, ClassVar, Literal, Self, TypeAlias, dataclass_transform

from rlparity.causes.cause import Explanation
from rlparity.families import Field as BatchField
from rlparity.families.case import Case, Measurement, Variant
from rlparity.families.transformations import Transformations
from rlparity.model.checks import CHECKS, Severity
from rlparity.model.witness import Aspect, Settings
from rlparity.worker.cases.saved import SavedBatch
from rlparity.worker.rule.differ import Quantity
from rlparity.worker.rule.trial import Input, Trial
from rlparity.worker.sides.prediction import UNDEFINED, Prediction
from rlparity.worker.sides.side import Observation
from rlparity.worker.sides.step import ranks_disagree
from rlparity.worker.targets.subject import Subject

Exhibits: TypeAlias = tuple[tuple[str, Observation], ...]
"""Labelled calls: one, or the two that should agree."""
Scope: TypeAlias = Literal["main", "results", "all"]
"""The outputs that a probe judges: the first, all but logged metrics, or those too."""


class Effort(IntEnum):
    """How many of a check's probes one case gets."""

    SAMPLE = 0
    THOROUGH = 1
    EVERY = 2

    def includes_costly(self, trial: Trial) -> bool:
        """A probe that needs a call of its own and seldom finds anything runs on one case in 8."""
        return self is not Effort.SAMPLE or trial.case.seed % 8 == 0


@dataclass(frozen=True)
class Conduct:
    """What a target was seen to do in its run."""

    subject: Subject
    fields: list[BatchField]
    """Those that it read; all of them if it never ran."""
    gradients: bool
    """False if it ran and never gave one."""
    slots: bool
    """False if it ran and never gave a result by slot."""


@dataclass(frozen=True)
class Check:
    probes: list[type["Probe"]]
    why_not: Callable[[Conduct], str | None] = lambda _: None
    """Why it cannot apply to a target. If it can and judged no case, it is not reached."""
    asserts: Literal["agreement", "finite", "detached", "a change", "no fall"] = "agreement"
    """What a script demands of the numbers."""
    may_refuse: bool = False
    """Whether a ValueError is a right answer."""
    occasion: str = ""
    """The rare input that it is about, in words."""


@dataclass_transform(frozen_default=True)
class Probe:
    """One way to judge a case. A witness stores its name and fields, so they stay as they are."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    check: ClassVar[str]
    name: ClassVar[str]
    """The check's, unless it has several probes."""
    also_judges: ClassVar[tuple[str, ...]] = ()
    inputs: ClassVar[tuple[Input, ...]] = (Input.ORDINARY,)
    outputs: ClassVar[Scope] = "results"
    needs_result: ClassVar[bool] = True
    numeric: ClassVar[bool] = False
    """Its mismatches and other numeric ones may be one fault, seen from several sides."""
    explainable: ClassVar[bool] = False
    """Though not numeric, its mismatches may go once a fault's cause is allowed for."""
    telling: ClassVar[bool] = False
    """Causes predict how it moves the result, and it convinces a reader without our reference."""
    forbids_leaks: ClassVar[bool] = False
    """Its variant's masked slots must get no gradient either."""
    reads_filler: ClassVar[bool] = False
    """It judges a result's masked slots, which the others take for 0."""
    aside: ClassVar[bool] = False
    """Its mismatches are remarks: they fail no check, and join no other probe's."""
    everyday: ClassVar[bool] = False
    """Training meets its variant in every step, so a change in it has a size."""
    of_the_data: ClassVar[bool] = True
    """False if it says nothing of a saved batch."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)
        if "check" in vars(cls) and "name" not in vars(cls):
            cls.name = cls.check

    @classmethod
    def of(cls, trial: Trial, effort: Effort) -> Iterable[Self]:
        """The probes of this kind that a case gets."""
        return [cls()]

    def judge(self, trial: Trial, output: str, causes: Explanation) -> Iterator["Verdict"]:
        """With the known faults in `causes` allowed for."""
        raise NotImplementedError

    def can_vary(self, trial: Trial) -> bool:
        return True

    def variant(self, case: Case, transform: Transformations) -> Variant:
        """How it hands the case over."""
        return Variant("", case.call())

    def compares_versions(self, old: Subject, new: Subject) -> bool:
        """Whether `upgrade` hands its variant to both versions."""
        return False

    def plainer(self, case: Case) -> Iterable[Case]:
        """For shrinking: the case with whatever only this probe uses made simpler."""
        return ()

    def is_sized_on(self, batch: SavedBatch) -> bool:
        """Whether a finding's size on this saved batch means anything."""
        return True

    def expected(self, trial: Trial, output: str, causes: Explanation) -> Prediction | None:
        """What a witness shows beside the target's numbers."""
        return trial.predicted(output, causes) if trial.tokens else None

    def compared(self, trial: Trial, output: str) -> tuple[Measurement, Measurement] | None:
        """What the target gave and what it should have, with no fault allowed for."""
        return None

    def takes(self, trial: Trial) -> bool:
        is_misfit = trial.input is Input.ORDINARY and trial.misfit is not None
        return trial.input in self.inputs and not is_misfit

    def still_takes(self, trial: Trial, output: str) -> bool:
        """Of a case that was changed. What an empty row breaks is left to `empty`."""
        return self.takes(trial) and not (trial.has_empty_row and trial.base.is_broken(output))

    def verdicts(self, trial: Trial, output: str, causes: Explanation = ()) -> list["Verdict"]:
        exempt = trial.subject.target.exempt
        if exempt and all(check in exempt for check in (self.check, *self.also_judges)):
            return []
        if trial.base.declined or (self.needs_result and output not in trial.base.outputs):
            return []
        return [each for each in self.judge(trial, output, causes) if check_of(each) not in exempt]

    def rerun(self, trial: Trial, output: str, causes: Explanation = ()) -> list["Verdict"]:
        return self.verdicts(trial, output, causes) if self.still_takes(trial, output) else []

    def reach(self, lead: "Mismatch") -> set[str]:
        """The checks that the fault behind one of its mismatches may fail too."""
        return {lead.check}

    def is_like(self, lead: "Mismatch", other: "Mismatch") -> bool:
        return (other.check, other.symptom) == (lead.check, lead.symptom)

    def mismatch(
        self,
        trial: Trial,
        output: str,
        found: Quantity,
        exhibits: Exhibits = (),
        check: str | None = None,
        severity: Severity | None = None,
    ) -> "Mismatch":
        """Of this probe's check, and with that check's severity, unless others are given."""
        check, severity = (
            check or self.check,
            "note" if trial.subject.is_metric(output) else severity,
        )
        exhibits = exhibits or (trial.exhibit,)
        return Mismatch(
            probe=self,
            output=output,
            check=check,
            severity=severity or CHECKS[check].severity,
            aspect=found.aspect,
            detail=found.field,
            occasion=type(self),
            settings=trial.case.settings,
            trial=lambda: trial,
            exhibits=exhibits,
            ranks_disagree=self.numeric and any(ranks_disagree(x, output) for _, x in exhibits),
        )

    def stored(self) -> str:
        return ":".join([self.name, *astuple(self)])


@dataclass(frozen=True, eq=False, kw_only=True)
class Mismatch:
    """One probe failed on one output of one case."""

    probe: Probe
    output: str
    check: str
    severity: Severity
    aspect: Aspect
    detail: str
    """The field or setting at fault."""
    occasion: type[Probe]
    """The probe whose kind of input it takes to show it."""
    settings: Settings
    trial: Callable[[], Trial] = field(repr=False)
    exhibits: Exhibits = field(repr=False)
    number: int = 0
    """The case's place in the run, from 1."""
    broken: Literal["ours", "theirs"] | None = None
    """Between two versions: the one that alone raises or is not finite."""
    kept: Settings = field(default_factory=dict)
    """Settings that tell it apart from another fault, and so must stay."""
    raised_in: tuple[str, int] | None = None
    """Of `runs`, and of a law whose variant raises."""
    ranks_disagree: bool = False

    @property
    def symptom(self) -> tuple[tuple[str, int] | None, bool]:
        """An exception at another line is another fault, and so are ranks that end apart."""
        return self.raised_in, self.ranks_disagree

    @property
    def kind(self) -> tuple[str, str, bool, bool]:
        return self.output, self.check, self.probe.aside, self.broken == "ours"

    @property
    def slots(self) -> int:
        return self.trial().case.mask.numel()

    @property
    def numeric(self) -> bool:
        own_check = self.check in (self.probe.check, *self.probe.also_judges)
        return self.probe.numeric and own_check and self.aspect != "exception"

    def has_settings(self, settings: Settings) -> bool:
        return settings.items() <= self.settings.items()

    def again(self, trial: Trial, causes: Explanation = ()) -> "Mismatch | None":
        """The same probe's mismatch on another trial, if it has one like this."""
        for found in self.probe.rerun(trial, self.output, causes):
            if isinstance(found, Mismatch) and self.probe.is_like(self, found):
                return replace(found, number=self.number, kept=self.kept)
        return None

    def goes_with(self, causes: Explanation) -> bool:
        """Whether the check holds with these allowed for. To give no verdict is not to hold."""
        try:
            return self.check in self.probe.rerun(self.trial(), self.output, causes)
        except UNDEFINED:
            return False

    def without_tensors(self, rebuild: Callable[[], Trial]) -> "Mismatch":
        return replace(self, trial=rebuild, exhibits=())

    def expected(self, allowed: Explanation) -> Prediction | None:
        if self.aspect not in ("value", "gradient"):
            return None
        shown = self.trial().of_call(self.exhibits[0][1].call)
        return self.probe.expected(shown, self.output, allowed)


Verdict: TypeAlias = str | Mismatch
"""The name of a check that held, or a mismatch."""


def check_of(verdict: Verdict) -> str:
    return verdict if isinstance(verdict, str) else verdict.check


def failed_to_run(
    probe: Probe, trial: Trial, output: str, aspect: Aspect, exhibit: tuple[str, Observation]
) -> Mismatch:
    """A mismatch of `runs`, which any probe may meet. Training seldom gives a single token."""
    severity: Severity = "wrong" if trial.tokens >= 2 else "fragile"
    found = probe.mismatch(trial, output, Quantity(aspect), (exhibit,), "runs", severity)
    return replace(found, raised_in=exhibit[1].raised_in)


def finite_result(probe: Probe, trial: Trial, output: str) -> Iterator[Verdict]:
    seen = trial.base.outputs.get(output)
    if trial.base.raised is not None:
        if output == trial.subject.main_output:
            yield probe.mismatch(trial, output, Quantity("exception"))
    elif seen is not None and seen.finite:
        yield probe.check
    elif seen is not None and seen.value.isfinite().all():
        name = next(k for k, gradient in seen.gradients.items() if not gradient.isfinite().all())
        yield probe.mismatch(trial, output, Quantity("gradient", name))
    elif seen is not None:
        yield probe.mismatch(trial, output, Quantity("value"))
