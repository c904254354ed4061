"""Checking one target: all failures are collected, then each is explained and shrunk."""

import random
import time
import traceback
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from rlparity.causes import restore_causes
from rlparity.model.checks import SEVERITIES
from rlparity.model.findings import Finding
from rlparity.model.recipe import Recipe
from rlparity.model.requests import Checked, CheckTarget, Plan, UpstreamSource
from rlparity.worker import outcomes
from rlparity.worker.devices import held_to, results_in_another_dtype, why_device_is_missing
from rlparity.worker.finding import make_finding
from rlparity.worker.formulas.identify import computes
from rlparity.worker.illustration.plots import illustrate
from rlparity.worker.joint import JointLaws
from rlparity.worker.listing import brief, describe, describe_or_explain
from rlparity.worker.observe import AdapterError, Observation
from rlparity.worker.probes import examine
from rlparity.worker.saved import SavedBatch, Unfit
from rlparity.worker.saved_search import SavedSearch, TooLargeToShow
from rlparity.worker.schedule import drawn_cases, fixed_cases
from rlparity.worker.scripts.writer import write_script
from rlparity.worker.sighting import Sighting
from rlparity.worker.suite import Subject, Suite
from rlparity.worker.triage import Fault, Triage
from rlparity.worker.trial import Examiner, Failure, Trial
from rlparity.worker.witness import restore_case

KEPT_TRIALS = 300
"""Failing cases held in memory. Later ones are built again when they are needed."""


def check_target(suite: Suite, request: CheckTarget) -> Checked:
    info = describe_or_explain(suite, request.target)
    if info.broken is not None:
        return Checked(
            info=info, results=outcomes.errors(info.id, info.version, info.broken), findings=[]
        )
    return check_subject(suite.subject(request.target), request.plan)


def check_subject(subject: Subject, plan: Plan) -> Checked:
    started = time.perf_counter()
    info = describe(subject)
    if missing := why_device_is_missing(plan.device):
        errors = outcomes.errors(subject.id, subject.version, missing)
        return Checked(info=info, results=errors, findings=[])
    if not_reached := results_in_another_dtype(subject, plan.dtype):
        return Checked(info=info, results=not_reached, findings=[])
    search = Search(subject, plan)
    random.seed(plan.seed)
    try:
        with warnings.catch_warnings(action="ignore"):
            search.run()
            error = search.why_nothing_ran()
            findings = [] if error else search.findings()
            # The formula is read off float64 calls on the CPU.
            if info.topic and not error and plan.device == "cpu" and plan.dtype is None:
                info = replace(info, computes=computes(search.examiner, findings))
    except AdapterError as failure:
        error, findings = f"the adapter failed: {failure}", []
    except TooLargeToShow as failure:
        error, findings = str(failure), []
    except Exception as failure:
        traceback.print_exc()
        error, findings = f"the check itself failed: {brief(failure)}", []
    observer = search.examiner.observe
    failed = {c for f in findings if f.witness.probe != "paper" for c in f.checks}
    return Checked(
        info=info,
        results=outcomes.errors(subject.id, subject.version, error)
        if error
        else outcomes.results(observer, search.judged, failed, search.ran),
        findings=findings,
        cases=search.cases,
        calls=observer.calls,
        seconds=time.perf_counter() - started,
        seconds_in_target=observer.seconds_in_target,
        not_run_on=search.not_run_on,
    )


class Search:
    def __init__(self, subject: Subject, plan: Plan) -> None:
        self.subject, self.plan = subject, plan
        self.examiner = Examiner(held_to(plan.device, subject), plan.device, plan.dtype)
        self.joint: JointLaws | None = JointLaws()
        self.judged: Counter[str] = Counter()
        self.sightings: defaultdict[str, list[Sighting]] = defaultdict(list)
        self.cases = 0
        self.kept = 0
        self.ran = False
        self.first_misfit: Observation | None = None
        self.triages: dict[str, Triage] = {}
        self.not_run_on: dict[str, str] = {}

    def run(self) -> None:
        for build, recipe, thorough in self._cases():
            self._examine(build, recipe, thorough)

    def _cases(self) -> Iterator[tuple[Callable[[], Trial], Recipe | None, bool]]:
        plan, examiner, started = self.plan, self.examiner, time.monotonic()
        for stored in plan.stored:
            yield partial(Trial, examiner, restore_case(self.subject, stored)), None, True
        for each in fixed_cases(self.subject, plan.profile):
            yield partial(examiner.trial, each.recipe, each.settings), each.recipe, each.thorough
        for each in drawn_cases(self.subject, plan):
            if plan.seconds is not None and time.monotonic() - started > plan.seconds:
                return
            yield partial(examiner.trial, each.recipe, each.settings), each.recipe, each.thorough

    def _examine(self, build: Callable[[], Trial], recipe: Recipe | None, thorough: bool) -> None:
        self.cases += 1
        first, checks, failed = build(), set(), set()
        keep = self.kept < KEPT_TRIALS
        for trial, probe, output, verdict in examine(first, thorough, self.joint):
            if isinstance(verdict, str):
                checks.add(verdict)
                continue
            checks.add(verdict.check)
            if (output, verdict.check, probe == "paper") not in failed:
                failed.add((output, verdict.check, probe == "paper"))
                again = build if trial is first else partial(_filled, build)
                self._note(trial, probe, output, verdict, recipe, None if keep else again)
        self.judged.update(checks)
        self.kept += bool(failed)
        # With one row, a result of the wrong shape can pass for the right one.
        telling = first.tokens and (len(first.case.mask) > 1 or self.subject.domain.max_rows == 1)
        if telling and first.invalid_setting is None and not first.extreme:
            self.ran |= first.misfit is None
            self.first_misfit = self.first_misfit or first.misfit

    def _note(
        self,
        trial: Trial,
        probe: str,
        output: str,
        failure: Failure,
        recipe: Recipe | None,
        rebuild: Callable[[], Trial] | None,
    ) -> None:
        self.sightings[output].append(
            Sighting(
                number=self.cases,
                probe=probe,
                output=output,
                check=failure.check,
                severity=failure.weighs(self.subject.is_metric(output)),
                settings=trial.case.settings,
                recipe=recipe,
                trial=rebuild or (lambda: trial),
                failure=None if rebuild else failure,
            )
        )

    def why_nothing_ran(self) -> str | None:
        """On a release that the adapter knows, a target that always raises is a finding instead."""
        source, misfit = self.subject.source, self.first_misfit
        if self.ran or misfit is None:
            return None
        if isinstance(source, UpstreamSource) and not source.newer_than_known and not misfit.unfit:
            return None
        return f"no case ran: it {misfit.raised if misfit.unfit else f'raises {misfit.raised}'}"

    def findings(self) -> list[Finding]:
        for output, sightings in self.sightings.items():
            if not self.ran:
                sightings = [sighting for sighting in sightings if sighting.check == "runs"]
            self._triage(output).sort(sightings)
        # Saved batches come last, so that a finding has one id with them and without.
        saved = [each for folder in self.plan.batches if (each := self._search_saved(folder))]
        faults = self._faults()
        sizes = [each.impacts(faults) for each in saved]
        findings = [
            replace(
                make_finding(self.examiner, fault, self.plan.profile),
                impacts=[by_id[fault.id] for by_id in sizes if fault.id in by_id],
            )
            for fault in faults
        ]
        findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
        return [self._illustrated(f) for f in findings] if self.plan.illustrate else findings

    def _triage(self, output: str) -> Triage:
        if output not in self.triages:
            known = [restore_causes(causes) for causes in self.plan.known_causes.get(output, [])]
            self.triages[output] = Triage(self.examiner, output, known)
        return self.triages[output]

    def _faults(self) -> list[Fault]:
        return [fault for triage in self.triages.values() for fault in triage.faults.values()]

    def _search_saved(self, folder: str) -> SavedSearch | None:
        saved = SavedSearch(self.examiner, SavedBatch(folder), self.plan.profile)
        try:
            if not self.ran:
                raise Unfit("it runs on no generated case either")
            sightings = saved.new_sightings(self._faults(), self.cases + 1)
        except Unfit as reason:
            self.not_run_on[saved.batch.name] = str(reason)
            return None
        self.cases += 1
        self.judged.update(saved.judged)
        for output in dict.fromkeys(sighting.output for sighting in sightings):
            self._triage(output).sort([each for each in sightings if each.output == output])
        return saved

    def _illustrated(self, finding: Finding) -> Finding:
        finding = replace(finding, script=write_script(self.subject, finding))
        return replace(finding, plots=illustrate(self.examiner, finding))


def _filled(build: Callable[[], Trial]) -> Trial:
    return build().filled
