"""Checking one target."""

import time
import traceback
import warnings
from dataclasses import replace

from rlparity.model.checks import SEVERITIES, Severity
from rlparity.model.findings import Finding
from rlparity.model.requests import Checked, CheckTarget, FileSource, Plan, UpstreamSource
from rlparity.model.run import Outcome, unjudged
from rlparity.model.targets import TargetInfo
from rlparity.worker.cases.saved import SavedBatch, Unfit
from rlparity.worker.checks.runs import Runs
from rlparity.worker.configs.idle import idle_settings
from rlparity.worker.configs.refusal import refusal
from rlparity.worker.diagnosis.triage import CheckSearch
from rlparity.worker.evidence.apart import Part, taken_apart
from rlparity.worker.evidence.cure import is_worth_a_cure, located_on, with_a_cure
from rlparity.worker.evidence.finding import make_finding, smallest_to_show
from rlparity.worker.evidence.grade import grade
from rlparity.worker.evidence.impact import impacts_on
from rlparity.worker.evidence.plots import illustrate
from rlparity.worker.evidence.size import with_its_size
from rlparity.worker.handlers.equal_to import bound, held_to_the_upstream
from rlparity.worker.handlers.identify import computes
from rlparity.worker.handlers.own_reference import mistake_in_references
from rlparity.worker.locating.confirming import Bench
from rlparity.worker.ranks.group import PackageMissing, RankLost
from rlparity.worker.rule.trial import Examiner
from rlparity.worker.scripts.writer import write_script
from rlparity.worker.search.collect import TooLargeToShow
from rlparity.worker.search.fault import Fault
from rlparity.worker.search.table import TABLE, results
from rlparity.worker.sides.remote import SideLost
from rlparity.worker.sides.side import AdapterError
from rlparity.worker.targets.devices import DeviceLost, why_device_is_missing
from rlparity.worker.targets.listing import brief, describe, describe_or_explain
from rlparity.worker.targets.loading import Suite, SuiteError
from rlparity.worker.targets.subject import Subject


def check_target(suite: Suite, request: CheckTarget) -> Checked:
    info, plan = describe_or_explain(suite, request.target), request.plan
    if info.broken is not None:
        lacks_packages = info.is_step and _needs_a_package(suite, request.target)
        return replace(_unjudged(info, info.broken), lacks_packages=lacks_packages)
    subject = suite.subject(request.target)
    if isinstance(suite.source, FileSource) and (mistake := mistake_in_references(subject)):
        return _unjudged(info, mistake)
    try:
        return held_to_the_upstream(bound(suite, subject), plan, check_subject)
    except SideLost as lost:
        missing = [lost.unavailable] if lost.unavailable else []
        return replace(_unjudged(info, str(lost)), unavailable=missing)


def _needs_a_package(suite: Suite, target: str) -> bool:
    try:
        suite.subject(target)
    except Exception as error:
        return isinstance(error, ImportError)
    return False


def _unjudged(info: TargetInfo, reason: str, outcome: Outcome = "error") -> Checked:
    return Checked(info=info, results=unjudged(info.id, info.version, outcome, reason), findings=[])


def check_subject(subject: Subject, plan: Plan) -> Checked:
    started, info, subject = time.perf_counter(), describe(subject), subject.as_in(plan.run)
    if missing := why_device_is_missing(plan.device):
        return _unjudged(info, missing)
    if plan.dtype and (own := subject.domain.dtype) not in (None, plan.dtype):
        reason = f"it is checked in {own} only, and {plan.dtype} was asked for"
        return _unjudged(info, reason, "not_reached")
    if subject.target.trainer and plan.device != "cpu":
        return _unjudged(info, "a step is checked on the CPU only", "not_reached")
    search = CheckSearch(Examiner(subject, plan.device, plan.dtype), plan)
    try:
        with warnings.catch_warnings(action="ignore"):
            checked = _searched(subject, info, search)
    except AdapterError as failure:
        checked = _unjudged(info, f"the adapter failed: {failure}")
    except PackageMissing as failure:
        checked = _unjudged(info, f"its trainer needs a package that is missing: {failure}")
        checked = replace(checked, lacks_packages=True)
    except (DeviceLost, RankLost, SuiteError, TooLargeToShow) as failure:
        checked = _unjudged(info, str(failure))
    except Exception as failure:
        traceback.print_exc()
        checked = _unjudged(info, f"the check itself failed: {brief(failure)}")
    return replace(
        checked,
        cases=search.cases,
        calls=search.examiner.side.calls,
        seconds=time.perf_counter() - started,
        seconds_in_target=search.examiner.side.seconds_in_target,
    )


def _searched(subject: Subject, info: TargetInfo, search: CheckSearch) -> Checked:
    plan, keys = search.plan, search.plan.run.keys if search.plan.run else {}
    if why := next(
        filter(None, (refusal(search.examiner, s, keys) for s in search.every_own)), None
    ):
        return replace(_unjudged(info, why), refused=why)
    search.examiner.side.goes_on = lambda: search.ran
    mismatches = search.collect(may_pause=lambda: search.ran)
    if reason := _why_nothing_ran(search):
        return _unjudged(info, reason)
    if reason := search.declines.why_nothing_ran():
        return _unjudged(info, reason, "not_reached")
    search.group(each for each in mismatches if search.ran or each.check == Runs.check)
    search.resume()
    batches, not_run_on = [], {}
    for batch in map(SavedBatch, plan.batches):
        try:
            if not search.ran:
                raise Unfit("it runs on no generated case either")
            search.add_batch(batch)
            batches.append(batch)
        except Unfit as unfit:
            not_run_on[batch.name] = str(unfit)
    outputs = [each.output for each in (*mismatches, *(fault.lead for fault in search.faults))]
    search.faults.sort(key=lambda fault: outputs.index(fault.lead.output))
    search.faults.sort(key=lambda fault: SEVERITIES.index(fault.lead.severity))
    findings, on_cures = _findings(search, batches)
    # The formula is read off float64 calls on the CPU.
    if info.topic and plan.device == "cpu" and plan.dtype is None and not plan.run:
        info = replace(info, computes=computes(subject, findings))
    info = replace(info, not_checked=[*info.not_checked, *search.left_out])
    idle = idle_settings(search.examiner, search.own)  # The adapter may fail in these calls too.
    failed = {check for f in search.faults if not f.lead.probe.aside for check in f.checks}
    judged = results(search.examiner.side, search.judged, failed, search.ran)
    if subject.target.exempt and not any(each.cases for each in judged):
        return _unjudged(info, "every check that applies to it is exempted")
    return Checked(
        info=info,
        results=judged,
        findings=findings,
        not_run_on=not_run_on,
        idle=idle,
        seconds_on_cures=on_cures,
    )


def _why_nothing_ran(search: CheckSearch) -> str | None:
    """On a release that the adapter knows, a target that always raises is a finding instead."""
    source, misfit = search.subject.source, search.first_misfit
    if search.ran or misfit is None:
        return None
    if isinstance(source, UpstreamSource) and not source.newer_than_known and not misfit.unfit:
        return None
    it = f"it {misfit.raised if misfit.unfit else f'raises {misfit.raised}'}"
    if search.ran_on_others:
        return f"on every ordinary batch of several rows, {it}"
    return f"no case ran: {it}"


def _findings(search: CheckSearch, batches: list[SavedBatch]) -> tuple[list[Finding], float]:
    """And the seconds that their lines, sizes and cures took."""
    plan, subject = search.plan, search.subject
    shrunk = [Part(fault, smallest_to_show(fault)) for fault in search.faults]
    started = time.perf_counter()
    parts = [part for each in shrunk for part in _located(each, search)]
    on_cures = time.perf_counter() - started
    search.faults = [part.fault for part in parts]
    findings, sizes = [], [impacts_on(search, batch) for batch in batches]
    for fault, shown, located in parts:
        finding = make_finding(fault, shown, None if plan.profile is None else search.every_own)
        finding = replace(finding, impacts=[each[fault.id] for each in sizes if fault.id in each])
        if _is_measured(finding.severity, plan):
            started, measured = time.perf_counter(), _as_it_is_met(fault.alone or fault, search)
            with search.examiner.side.insisting():
                finding = with_its_size(finding, measured)
                if located:
                    finding = with_a_cure(finding, Bench(measured, shown), located)
            on_cures += time.perf_counter() - started
        if plan.illustrate and TABLE[finding.checks[0]].asserts != "a change":
            script = write_script(subject, finding, plan.device)
            finding = replace(finding, script=script, plots=illustrate(search.examiner, finding))
        findings.append(finding)
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)), on_cures


def _is_measured(severity: Severity, plan: Plan) -> bool:
    return plan.illustrate or (plan.locate and severity == "wrong")


def _as_it_is_met(fault: Fault, search: CheckSearch) -> Fault:
    """Under all of a run's settings, and not only those that it needs."""
    return replace(fault, settings=search.own) if search.plan.run else fault


def _located(part: Part, search: CheckSearch) -> list[Part]:
    (fault, shown, _), plan, severity = part, search.plan, grade(part.fault)[0]
    if not (_is_measured(severity, plan) and is_worth_a_cure(fault, severity, shown, plan)):
        return [part]
    located = located_on(Bench(_as_it_is_met(fault, search), shown), plan)
    taken = {each.id for each in search.faults}
    parts = taken_apart(fault, shown, located, plan)
    return parts if parts and parts[1].fault.id not in taken else [Part(fault, shown, located)]
