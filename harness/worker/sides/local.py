"""A target in this process: its outputs and their gradients, or what it raised."""

import numbers
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlparity.families import Batch, Tensors
from rlparity.families.case import Call, Measurement
from rlparity.model.requests import UpstreamSource
from rlparity.model.witness import Settings
from rlparity.steps.trainer import Declined
from rlparity.worker.ranks.blame import is_out_of_memory
from rlparity.worker.seeding import seed_everything
from rlparity.worker.sides.backward import Backward
from rlparity.worker.sides.side import AdapterError, Observation
from rlparity.worker.sides.step import StepCalls
from rlparity.worker.targets.devices import require_still_usable, run_on
from rlparity.worker.targets.listing import brief, spelled
from rlparity.worker.targets.subject import Subject

LONG_ROW = 2000
Change = Callable[[], AbstractContextManager[None]]
"""While it lasts, the target runs other code."""


class UnfitOutput(Exception):
    """The target returned something that cannot be judged."""


class LocalSide:
    def __init__(self, subject: Subject, device: str = "cpu", forgiving: bool = False) -> None:
        """With `forgiving`, an adapter that fails spoils one observation and raises nothing."""
        self.subject, self.device, self.forgiving = subject, device, forgiving
        self.goes_on: Callable[[], bool] = lambda: False
        """If so, a call on which the adapter fails gets no verdict, and raises nothing."""
        self.adapter_failure: str | None = None
        """The first of those."""
        self.note: Callable[[Settings, str | None], None] = lambda *_: None
        """Is told each call's changed settings, and why it was declined if it was."""
        self.change: Change = nullcontext
        self.calls = 0
        self.seconds_in_target = 0.0
        self.seconds_on_long_rows: list[float] = []
        self.read: set[str] = {"mask"}
        """Every field that the target has asked for so far."""
        self.gave_gradient = self.gave_slots = False
        self.steps = StepCalls.of(subject) if subject.target.trainer else None

    def __call__(self, call: Call) -> Observation:
        backward = Backward()
        seen = self._from_the_start(call, backward)
        while backward.is_waiting and seen.outputs:
            seen = self._from_the_start(call, backward)
        return seen

    @contextmanager
    def insisting(self) -> Iterator[None]:
        """For callers that cannot do without an answer, or that handle its lack themselves."""
        before, self.goes_on = self.goes_on, lambda: False
        try:
            yield
        finally:
            self.goes_on = before

    def _from_the_start(self, call: Call, backward: Backward) -> Observation:
        if call.seed is not None:
            seed_everything(call.seed)
        try:
            with self.change():
                for count, tensors in enumerate(call.earlier):
                    step = replace(call, tensors=tensors, earlier=call.earlier[:count], split=None)
                    self._observe(step, Backward())
                seen = self._observe(call, backward)
        except AdapterError as error:
            if self.forgiving:
                text = f"the adapter failed on {self.subject.version}: {error}"
                return Observation(call, {}, raised=text, adapter_failed=True)
            if not self.goes_on():
                raise
            changed = self.subject.overrides(call.settings)
            where = f"with {spelled(changed)}" if changed else "on some cases"
            self.adapter_failure = self.adapter_failure or f"the adapter failed {where}: {error}"
            return Observation(call, {}, declined=self.adapter_failure)
        self.note(self.subject.overrides(call.settings), seen.declined)
        return seen

    def _step(self, steps: StepCalls, call: Call) -> Observation:
        made, started = steps.made, time.perf_counter()
        seen = steps(call)
        self.calls += steps.made - made
        self.seconds_in_target += time.perf_counter() - started
        self.read |= seen.read
        self.gave_gradient = True  # No gradient counts as zero.
        return seen

    def _observe(self, call: Call, backward: Backward) -> Observation:
        if self.steps is not None:
            return self._step(self.steps, call)
        may_refuse = call.may_refuse or self.subject.invalid_setting(call.settings) is not None
        inputs = Inputs(self.subject, call, self.device)
        self.calls += 1
        started = time.perf_counter()
        try:
            returned = run_on(self.device, self.subject, partial(self._run, call, inputs))
        except Declined as reason:
            return Observation(call, {}, declined=str(reason))
        except (Exception, SystemExit) as error:
            return self._failure(inputs, error, may_refuse or self._is_targets(error))
        else:
            try:
                returned = self._by_name(returned, call, whole=not may_refuse)
                outputs = self._measure(returned, call, inputs.leaves, backward)
            except (UnfitOutput, RuntimeError) as error:
                return self._failure(inputs, error, is_targets=True)
        finally:
            self.seconds_in_target += (took := time.perf_counter() - started)
            self.seconds_on_long_rows += [took] * (call.mask.shape[1] >= LONG_ROW)
            self.read |= inputs.read
        self.gave_gradient |= any(measured.gradients for measured in outputs.values())
        by_slot = [k for k in self.subject.results if k in outputs and outputs[k].value.dim() == 2]
        self.gave_slots |= bool(by_slot)
        unmasked = {
            output: Measurement(returned[output].detach().cpu().double())
            for output in by_slot
            if outputs[output].finite and not returned[output].isfinite().all()
        }
        read, leaves = frozenset(inputs.read), tuple(inputs.leaves)
        return Observation(call, outputs, read, leaves, inputs.modified(), unmasked)

    def _run(self, call: Call, inputs: "Inputs") -> object:
        target, settings = self.subject.target, self.subject.all_settings(call.settings)
        run = self.subject.twins[call.twin].run if call.twin else target.run
        with torch.enable_grad():
            if run is not None:
                return run(inputs.batch(), settings)
            assert target.run_step is not None
            if call.split is None:
                return target.run_step([[inputs.batch()]], settings)
            step = [[inputs.batch(rows) for rows in rank] for rank in call.split]
            return target.run_step(step, settings)

    def _failure(self, inputs: "Inputs", error: BaseException, is_targets: bool) -> Observation:
        changed = self.subject.overrides(inputs.call.settings)
        require_still_usable(self.device, f"with {spelled(changed) or 'the defaults'}")
        lacks_memory = isinstance(self.subject.source, UpstreamSource) and is_out_of_memory(error)
        if lacks_memory or not is_targets:
            raise AdapterError(brief(error)) from error
        return inputs.failure(error)

    def _is_targets(self, error: BaseException) -> bool:
        source = self.subject.source
        if not isinstance(source, UpstreamSource):
            return True
        theirs = {name.partition(".")[0] for name in (*source.packages, *source.release.plugins)}
        # What an interpreter of kernels cannot do says nothing of the compiled kernel.
        is_ours = isinstance(error, ImportError) or type(error).__name__ == "InterpreterError"
        return not is_ours and any(
            frame.f_globals.get("__name__", "").partition(".")[0] in theirs
            for frame, _ in traceback.walk_tb(error.__traceback__)
        )

    def _by_name(self, returned: object, call: Call, whole: bool) -> Mapping[str, Any]:
        subject = self.subject
        if isinstance(returned, Tensor):
            returned = {subject.main_output: returned}
        if not isinstance(returned, Mapping):
            raise UnfitOutput(f"returns {type(returned).__name__}, not a tensor or a dict of them")
        for output in subject.results if whole and not (call.twin or call.split) else ():
            needed = not subject.target.options or subject.reference(output, call.settings)
            if needed and output not in returned:
                raise UnfitOutput(f"returns no {output!r}, only {list(returned)}")
        return returned

    def _measure(
        self, returned: Mapping[str, Any], call: Call, leaves: Tensors, backward: Backward
    ) -> dict[str, Measurement]:
        results = [output for output in returned if not self.subject.is_metric(output)]
        backward.through({k: _shaped(k, returned[k], call.mask) for k in results}, leaves)
        measured = {}
        for output, raw in returned.items():
            if output in backward.measured:
                measured[output] = backward.measured[output]
            elif output not in results and (metric := _metric(output, raw, call.mask)) is not None:
                measured[str(output)] = Measurement(metric.detach().cpu().double())
        return measured


class Inputs:
    """Private copies of a call's tensors, made as the target asks for them."""

    def __init__(self, subject: Subject, call: Call, device: str) -> None:
        self.family, self.call, self.device = subject.target.family, call, device
        self.leaves: Tensors = {}
        self.read: set[str] = set()
        self.handed: list[tuple[str, Tensor, Tensor]] = []

    def batch(self, rows: list[int] | None = None) -> Batch:
        return Batch(partial(self.fetch, rows), self.call.omit_mask, len(self.call.earlier))

    def fetch(self, rows: list[int] | None, name: str) -> Tensor:
        if name not in self.call.tensors:
            fields = ", ".join(self.call.tensors)
            raise AttributeError(f"the batch has no field {name!r}; it has {fields}")
        self.read.add(name)
        source = self.leaves.get(name)
        if source is None:
            source = self.call.tensors[name].to(self.device)
            role = "data" if name == "mask" else self.family.by_name[name].role
            if role == "trained" or (role == "frozen" and self.call.watch_frozen):
                source = self.leaves[name] = source.detach().requires_grad_()
        if rows is not None and self.family.axis(name) != "shared":
            source = source[rows]
        # Not a leaf, as a model's output is not: writing to it is a fault to report, not an error.
        with torch.enable_grad():
            handed = source.clone()
        self.handed.append((name, handed, source))
        return handed

    def modified(self) -> tuple[str, ...]:
        return tuple(
            name
            for name, handed, source in self.handed
            if not (torch.equal(handed, source) or source.isnan().any())
        )

    def failure(self, error: BaseException) -> Observation:
        unfit = isinstance(error, UnfitOutput)
        return Observation(
            self.call,
            {},
            frozenset(self.read),
            tuple(self.leaves),
            raised=str(error) if unfit else brief(error),
            refused=isinstance(error, ValueError),
            unfit=unfit,
            raised_in=None if unfit else _where(error),
        )


def _where(error: BaseException) -> tuple[str, int]:
    """The deepest frame outside torch."""
    return [
        (frame.f_code.co_filename, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] != "torch"
    ][-1]


def _shaped(output: str, raw: Any, mask: Tensor) -> Tensor:
    if not isinstance(raw, Tensor):
        raise UnfitOutput(f"returns {type(raw).__name__} for {output!r}, not a tensor")
    if raw.dim() == 0:
        return raw
    if raw.shape == mask.shape:
        return torch.where(mask.to(raw.device), raw, 0)
    if raw.shape in ((len(mask),), (len(mask), 1)):
        return raw.reshape(-1)
    if raw.numel() == 1:
        return raw.reshape(())
    raise UnfitOutput(
        f"returns shape {list(raw.shape)} for {output!r} on a batch of {list(mask.shape)}: "
        "not a scalar, one a row or one a slot"
    )


def _metric(output: str, raw: Any, mask: Tensor) -> Tensor | None:
    if isinstance(raw, numbers.Real):
        return torch.tensor(float(raw), dtype=torch.float64)
    try:
        return _shaped(output, raw, mask)
    except UnfitOutput:
        return None
