"""A training step in its ranks: the gradient that reaches the optimiser, or what it raised."""

import linecache
import math
import sys
from collections.abc import Hashable
from dataclasses import replace
from typing import ClassVar

import torch

from rlparity.families import Tensors
from rlparity.families.case import Call, Measurement
from rlparity.families.lora import PARAMETERS
from rlparity.families.scoring import Scored
from rlparity.model.findings import Line
from rlparity.model.requests import UpstreamSource
from rlparity.model.witness import Settings
from rlparity.steps.dealing import job_for, micro_batches_seen, with_twins_swapped
from rlparity.steps.trainer import Declined, Update
from rlparity.worker.ranks.blame import Raised
from rlparity.worker.ranks.group import PackageMissing, RankLost
from rlparity.worker.ranks.launcher import run_in_ranks
from rlparity.worker.sides.side import AdapterError, Observation
from rlparity.worker.targets.listing import shown_path, spelled
from rlparity.worker.targets.subject import Subject

BETWEEN_RANKS = "rank 1 minus rank 0"
"""Among the gradients, where the ranks end with different ones. Anything else has 0 for it."""
REMEMBERED = 600


class StepCalls:
    """A step costs a hundred times what a function does, so no call is made twice."""

    _latest: ClassVar["StepCalls | None"] = None

    @classmethod
    def of(cls, subject: Subject) -> "StepCalls":
        """Shared by the sides of one target, since another worker's questions each make one."""
        if cls._latest is None or cls._latest.subject.trainer is not subject.trainer:
            cls._latest = cls(subject)
        return cls._latest

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.made = 0
        self._known: dict[Hashable, Observation] = {}

    def __call__(self, call: Call) -> Observation:
        settings = self.subject.overrides(call.settings)
        content = tuple(repr(x.tolist()) for x in call.tensors.values())
        key = content, repr(sorted(settings.items())), repr(call.split)
        if key not in self._known:
            self._known[key] = self._observed(call, settings)
            if len(self._known) > REMEMBERED:
                del self._known[next(iter(self._known))]
        return replace(self._known[key], call=call)

    def _observed(self, call: Call, changed: Settings) -> Observation:
        blank = Observation(call, {}, frozenset(call.tensors))
        try:
            return self._taken(blank)
        except Declined as reason:
            return replace(blank, declined=str(reason))
        except RankLost as lost:
            if isinstance(lost, PackageMissing) or not changed:
                raise
            raise RankLost(f"with {spelled(changed)}, {lost}") from None

    def _taken(self, blank: Observation) -> Observation:
        subject, call = self.subject, blank.call
        trainer, settings = subject.trainer, subject.all_settings(call.settings)
        if not trainer.takes(settings):
            raise Declined("the upstream does not support it beside the other settings")
        scored = trainer.scored(call.tensors, settings)
        job = job_for(scored, subject.domain, call.split, trainer.least_ranks(settings))
        self.made += 1
        reports = [each for each in run_in_ranks(subject, job, settings) if each is not None]
        raised = [each.raised for each in reports if each.raised and not each.raised.in_collective]
        if raised:
            self._require_theirs(raised[0], call)
            failed = replace(blank, raised=raised[0].text, refused=raised[0].refused)
            line = self._line_of(raised[0])
            failed = replace(failed, raised_in=(line.file, line.number) if line else None)
            return replace(failed, raised_at=line, raised_during=raised[0].stage)
        if declined := next((each.declined for each in reports if each.declined), None):
            raise Declined(declined)
        updates = [each.update for each in reports if each.update]
        computed = _computed(scored, updates)
        claimed = {k: x.where(call.mask, 0.0) for k, x in computed.items() if k in subject.results}
        forwards = [each.forwards for each in reports]
        ran_as = micro_batches_seen(job, forwards, trainer.sequence_parallel(settings))
        return replace(
            blank,
            outputs={subject.main_output: _gradient(updates)}
            | {name: Measurement(x) for name, x in (claimed | _metrics(updates[0])).items()},
            computed=computed,
            ran_as=ran_as,
            or_as=with_twins_swapped(job, ran_as) if ran_as else [],
        )

    def _line_of(self, raised: Raised) -> Line | None:
        others = {"rlparity", "torch", "transformers", *sys.stdlib_module_names}
        for frame in (each for each in raised.frames if each.package not in others):
            is_own = (
                not isinstance(self.subject.source, UpstreamSource)
                or frame.package in self._theirs()
            )
            if is_own and (code := linecache.getline(frame.file, frame.number).strip()):
                file = shown_path(frame.file, frame.module, self.subject.source)
                return Line(file=file, number=frame.number, code=code)
        return None

    def _theirs(self) -> set[str]:
        source = self.subject.source
        assert isinstance(source, UpstreamSource)
        names = *source.packages, *source.release.plugins, *self.subject.trainer.built_on
        return {name.partition(".")[0] for name in names}

    def _require_theirs(self, raised: Raised, call: Call) -> None:
        if not isinstance(self.subject.source, UpstreamSource):
            return
        if raised.failed_import:
            raise PackageMissing(raised.text)
        may_refuse = self.subject.invalid_setting(call.settings) and not raised.lacks_memory
        if not (may_refuse or raised.is_the_upstreams(self._theirs())):
            raise AdapterError(raised.text)


def ranks_disagree(seen: Observation, output: str) -> bool:
    return output in seen.outputs and BETWEEN_RANKS in seen.outputs[output].gradients


def as_update(gradients: Tensors) -> Measurement:
    """A step has no value of its own to judge, so the gradient's norm is shown in its place."""
    norms = (float(g.norm()) for name, g in gradients.items() if name != BETWEEN_RANKS)
    return Measurement(torch.tensor(math.hypot(*norms), dtype=torch.float64), gradients)


def _gradient(updates: list[Update]) -> Measurement:
    for name, gradient in (pair for update in updates for pair in update.gradients.items()):
        if PARAMETERS.get(name) != gradient.shape:
            raise RankLost(f"the model has no parameter {name} of shape {list(gradient.shape)}")
    first, *others = (
        Measurement(torch.zeros(()), {name: g.double() for name, g in update.gradients.items()})
        for update in updates
    )
    gaps = [(two - one).flatten() for other in others for _, one, two in first.beside(other)]
    gap = torch.cat([torch.zeros(1), *gaps])
    apart = {BETWEEN_RANKS: gap.abs().max()[None].double()} if gap.any() else {}
    return as_update(first.gradients | apart)


def _metrics(update: Update) -> Tensors:
    return {name: torch.tensor(x, dtype=torch.float64) for name, x in update.metrics.items()}


def _computed(scored: Scored, updates: list[Update]) -> Tensors:
    """In the shape of the case. A row that no rank gave is NaN."""
    found: Tensors = {}
    for name, rows in (pair for update in updates for pair in update.computed.items()):
        padded = found.setdefault(name, torch.zeros(scored.present.shape, dtype=torch.float64))
        for row, x in rows.items():
            length = len(scored.responses[row])
            if x.shape != (length,):
                raise AdapterError(f"{name} has shape {list(x.shape)} for {length} tokens")
            padded[row, :length] = x
    for name, padded in found.items():
        given = {row for update in updates for row in update.computed.get(name, ())}
        padded[[row for row in range(len(padded)) if row not in given]] = math.nan
    return found
