"""A finding as a short script that needs no rlparity. The host adds its dependencies."""

import textwrap
from dataclasses import replace

from rlparity.model.findings import Finding
from rlparity.model.requests import FileSource
from rlparity.worker.scripts.assertions import demonstration
from rlparity.worker.scripts.calls import Calls
from rlparity.worker.scripts.driver import driver_for, literal
from rlparity.worker.scripts.step_script import step_script
from rlparity.worker.targets.subject import Subject

# The report knows its scripts by these words. Python would read an encoding from either of the
# first two lines, so neither holds text from elsewhere.
_FIRST_LINES = "# Written by rlparity. It fails for as long as the fault below is there.\n#"


def write_script(subject: Subject, finding: Finding, device: str = "cpu") -> str:
    if subject.target.trainer is not None:
        needs, code = step_script(subject, finding)
        return f"{_header(finding, needs)}\n{code}\n"
    twin = next((each.twin for each in finding.witness.exhibits if each.twin), None)
    if twin and subject.target.equalities:
        finding, twin = _against_recorded_numbers(finding), None
    driver = driver_for(subject, twin, device)
    calls = Calls(subject, finding, driver)
    shown = demonstration(calls)
    needs = driver.needs if device == "cpu" else f"{driver.needs}, on the device {device}"
    sections = [
        f"{_header(finding, needs)}\n{driver.source}",
        *[f"torch.set_default_device({literal(device)})"] * (device != "cpu"),
        *calls.helpers(shown),
        "\n".join([*_settings(subject, finding), *calls.inputs(shown), "", shown]),
    ]
    return "\n\n\n".join(sections) + "\n"


def _against_recorded_numbers(finding: Finding) -> Finding:
    """The upstream that a user's function claims to equal is not there when the script runs."""
    own, theirs = finding.witness.exhibits
    witness = replace(finding.witness, exhibits=[own], expected=theirs.observed)
    return replace(finding, witness=witness)


def _header(finding: Finding, needs: str) -> str:
    place = f" ({finding.location})" if finding.location else ""
    paragraphs = [f"{finding.target}, output {finding.output}{place}"]
    paragraphs += [text for text in (finding.diagnosis, finding.summary) if text]
    if finding.allowed_for and finding.witness.aspect != "exception":
        paragraphs += [f"These findings affect the same numbers: {', '.join(finding.allowed_for)}."]
    paragraphs.append(f"Needs {needs}.")
    return "\n".join([_FIRST_LINES, *(line for text in paragraphs for line in _comment(text))])


def _comment(text: str) -> list[str]:
    safe = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))
    # Three backticks would close the fence into which the script is pasted.
    lines = textwrap.wrap(safe.replace("``", "` ` "), 98, break_on_hyphens=False)
    return [f"# {line}" for line in lines]


def _settings(subject: Subject, finding: Finding) -> list[str]:
    if isinstance(subject.source, FileSource):
        return []
    changed = finding.witness.case.settings
    lines = [
        f"    {literal(name)}: {literal(value)},"
        + ("  # not the default" if name in changed else "")
        for name, value in (subject.defaults | changed).items()
    ]
    return ["settings = {", *lines, "}"] if lines else ["settings = {}"]
