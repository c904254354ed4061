"""The file of accepted findings and changes."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Self

import tomli_w
from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from rlparity.host import documents
from rlparity.host.errors import UsageError
from rlparity.model.checks import Severity
from rlparity.model.findings import ChangeKind, StoredCause
from rlparity.model.witness import Spread, Witness
from rlparity.report.json_file import plain

FORMAT = 2
"""1 is 2 without `spread` and `after`, and is still written where no entry has either."""
NOT_UNICODE = re.compile(r"[\ud800-\udfff]")
"""What Python makes of bytes that are not UTF-8, in a path or an argument."""
HEADER = """\
# Written by `rlparity accept`. Edit a reason or delete an entry freely; comments are not kept.
# `pinned` is what the target gave: the acceptance lapses when that changes.
"""


class Pinned(documents.Strict):
    witness: Witness
    """Its exhibits keep their outputs only; the case gives their inputs again."""
    causes: list[StoredCause] = []
    allowed: list[StoredCause] = []
    spread: Spread | None = None
    after: int = 0
    """How many findings of its output come before it."""


def _from_json(value: Any) -> Any:
    return Pinned.model_validate_json(value, strict=False) if isinstance(value, str) else value


Reason = Annotated[str, Field(pattern=r"\S")]


class AcceptedFinding(documents.Strict):
    id: str
    reason: Reason
    target: str
    output: str
    version: str
    """Where it was accepted. It holds on any version that gives the same outputs."""
    severity: Severity
    checks: list[str]
    diagnosis: str | None = None
    pinned: Annotated[Pinned, BeforeValidator(_from_json)]

    @property
    def witness(self) -> Witness:
        return self.pinned.witness


class AcceptedChange(documents.Strict):
    id: str
    reason: Reason
    target: str
    kind: ChangeKind
    old: str
    new: str
    summary: str


class Accepted(documents.Strict):
    format: int
    finding: list[AcceptedFinding] = []
    change: list[AcceptedChange] = []

    @model_validator(mode="after")
    def _ids_are_unique(self) -> Self:
        seen = set()
        for entry in self.finding:
            if entry.id in seen:
                raise ValueError(f"the finding {entry.id} is accepted twice; delete one entry")
            seen.add(entry.id)
        return self


def read_accepted(path: Path) -> Accepted:
    document = documents.read_toml(path) if path.exists() else {}
    if not document:
        return Accepted(format=FORMAT)
    documents.require_known_format(document, FORMAT, path)
    if "format" not in document:
        raise UsageError(f"{path}: not a file of acceptances: it has no `format` number.")
    return documents.validated(Accepted, document, path)


def write_accepted(path: Path, accepted: Accepted) -> None:
    """Sorted, one field a line, so that a diff shows one block for one decision."""
    needed = FORMAT if any(f.pinned.spread or f.pinned.after for f in accepted.finding) else 1
    blocks = [f"{HEADER}format = {needed}\n"]
    for finding in sorted(accepted.finding, key=lambda each: each.id):
        fields = finding.model_dump(exclude={"pinned", "checks"}, exclude_none=True)
        checks = json.dumps(finding.checks)
        pinned = _one_line(finding.pinned)
        blocks.append(
            f"[[finding]]\n{tomli_w.dumps(fields)}checks = {checks}\npinned = '{pinned}'\n"
        )
    for change in sorted(accepted.change, key=lambda each: (each.id, each.old, each.new)):
        blocks.append(f"[[change]]\n{tomli_w.dumps(change.model_dump())}")
    # TOML has no escape for these, so they are spelt out: the file must stay readable.
    text = NOT_UNICODE.sub(lambda found: rf"\\u{ord(found[0]):x}", "\n".join(blocks))
    documents.write_atomically(path, text)


def _one_line(pinned: Pinned) -> str:
    """JSON, since TOML has no null, in a form that fits a TOML literal string."""
    fields = plain(TypeAdapter(Pinned).dump_python(pinned, exclude_defaults=True))
    return json.dumps(fields, separators=(",", ":"), allow_nan=False).replace("'", "\\u0027")
