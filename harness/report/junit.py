"""JUnit XML: a suite an upstream or file, and a case for each target and check."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from rlparity.model.run import Run
from rlparity.report.grouping import owner, ranked_changes
from rlparity.report.sentences import change_lines, finding_lines
from rlparity.report.wording import one_line, printable


@dataclass(frozen=True)
class _TestCase:
    suite: str
    classname: str
    name: str
    status: Literal["failure", "error", "skipped"] | None = None
    message: str = ""
    text: str = ""


def render(run: Run) -> str:
    cases = [*_unrun(run), *(_changes(run) if run.command == "upgrade" else _checks(run))]
    root = ElementTree.Element("testsuites", _counts(cases), name="rlparity")
    root.set("time", f"{run.seconds:.3f}")
    by_suite = defaultdict(list)
    for case in cases:
        by_suite[case.suite].append(case)
    for name, members in by_suite.items():
        suite = ElementTree.SubElement(root, "testsuite", _counts(members), name=one_line(name))
        properties = ElementTree.SubElement(suite, "properties")
        ElementTree.SubElement(properties, "property", name="seed", value=str(run.seed))
        suite.extend([_element(case) for case in members])
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _unrun(run: Run) -> Iterator[_TestCase]:
    for upstream in run.upstreams:
        if upstream.status == "unavailable":
            yield _TestCase(
                f"{upstream.name} {upstream.version}",
                upstream.name,
                "available",
                "skipped" if upstream.optional else "error",
                f"not checked: {upstream.reason}",
            )
    for index, problem in enumerate(run.problems, 1):
        yield _TestCase("rlparity", "rlparity", f"problem {index}", "error", problem, problem)


def _checks(run: Run) -> Iterator[_TestCase]:
    failing = {id(finding) for finding in run.failing_findings()}
    behind = defaultdict(list)
    for finding in run.findings:
        for check in finding.checks:
            behind[finding.target, finding.version, check].append(finding)
    listed = set()
    for result in run.results:
        key = (result.target, result.version, result.check)
        listed.add(key)
        place = (f"{owner(result.target)} {result.version}".strip(), result.target, result.check)
        findings = sorted(behind.get(key, []), key=lambda each: id(each) not in failing)
        text = "\n\n".join("\n".join([f.id, *finding_lines(f)]) for f in findings)
        if result.outcome == "error":
            reason = result.reason or ""
            yield _TestCase(*place, "error", reason or "could not be run", reason)
        elif findings and id(findings[0]) in failing:
            yield _TestCase(*place, "failure", findings[0].diagnosis or findings[0].summary, text)
        elif result.outcome == "fail":
            yield _TestCase(*place, "skipped", "fails, but does not fail the run", text)
        elif result.outcome == "pass":
            yield _TestCase(*place, text=text)
        else:
            message = f"{result.outcome.replace('_', ' ')}: {result.reason or ''}"
            yield _TestCase(*place, "skipped", message.removesuffix(": "))
    for finding in run.failing_findings():
        if listed.isdisjoint((finding.target, finding.version, c) for c in finding.checks):
            suite = f"{owner(finding.target)} {finding.version}".strip()
            text = "\n".join(finding_lines(finding))
            yield _TestCase(suite, finding.target, finding.id, "failure", finding.summary, text)


def _changes(run: Run) -> Iterator[_TestCase]:
    errors = {r.target: r.reason or "could not be run" for r in run.results if r.outcome == "error"}
    for target, reason in errors.items():
        yield _TestCase(owner(target), target, "runs", "error", reason, reason)
    for standing, change in ranked_changes(run):
        yield _TestCase(
            owner(change.target),
            change.target,
            change.id,
            "failure" if standing == "failing" else "skipped",
            f"{change.kind}: {change.summary}",
            "\n".join(change_lines(change)),
        )
    changed = {change.target for change in run.changes}
    for each in run.comparisons:
        if each.target not in changed and each.target not in errors:
            place = (owner(each.target), each.target, "unchanged")
            text = "\n".join(f"not compared: {what}" for what in each.not_compared)
            yield _TestCase(*place, None if each.cases else "skipped", "not compared", text)


def _element(case: _TestCase) -> ElementTree.Element:
    element = ElementTree.Element(
        "testcase", classname=one_line(case.classname), name=one_line(case.name)
    )
    if case.status:
        detail = ElementTree.SubElement(element, case.status, message=one_line(case.message, 500))
        detail.text = printable(case.text)
    elif case.text:
        ElementTree.SubElement(element, "system-out").text = printable(case.text)
    return element


def _counts(cases: list[_TestCase]) -> dict[str, str]:
    statuses = [case.status for case in cases]
    return {
        "tests": str(len(cases)),
        "failures": str(statuses.count("failure")),
        "errors": str(statuses.count("error")),
        "skipped": str(statuses.count("skipped")),
    }
