"""The report as one HTML file that opens offline."""

import base64
import gzip
import hashlib
import json
import re
import shlex
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from rlparity.model.checks import CHECKS, SEVERITY_MEANS
from rlparity.model.findings import Plot
from rlparity.model.run import Run
from rlparity.report import bug_report, chart, grid, own_runs, sentences, tables, verdict, wording
from rlparity.report.grouping import finding_names, group_changes, group_findings, owner

_INLINE_BYTES = 700_000
_LONGEST_SCRIPT = 30_000
_ARXIV = re.compile(r"arXiv:? ?(\d{4}\.\d{4,5})")


@dataclass
class _Panels:
    """What opens under a heading. The most urgent are plain HTML, and need no script to read.

    Past a budget the rest are packed, which keeps a run of every upstream within a few megabytes.
    """

    room: int
    packed: list[str] = field(default_factory=list)

    def __call__(self, content: Markup) -> Markup:
        self.room -= len(content)
        if self.room >= 0:
            return Markup('<div class="panel">{}</div>').format(content)
        self.packed.append(content)
        return Markup(
            '<div class="panel" data-packed="{}">This part needs JavaScript.</div>'
        ).format(len(self.packed) - 1)

    def archive(self) -> str:
        return base64.b64encode(gzip.compress(json.dumps(self.packed).encode(), mtime=0)).decode()


def render(run: Run) -> str:
    rows, names = tables.target_rows(run), finding_names(run)
    script = _asset("report.js")
    for_macros = {
        "run": run,
        "rows": rows,
        "row_of": {(row.info.id, row.info.version): row for row in rows},
        "name_of": lambda finding: names[finding.id, finding.version],
        "bug_report": lambda group: bug_report.render(group, run),
        "own_cure": lambda group: sentences.own_cure_text(group, run),
        "restoring": lambda group: sentences.restoring_text(group, run),
        "panel": _Panels(_INLINE_BYTES),
    }
    template = _environment().get_template("report.html.j2", globals=for_macros)
    return template.render(
        verdict=verdict.verdict(run),
        subject=verdict.subject(run),
        extent=verdict.extent(run),
        own_runs=own_runs,
        gaps=verdict.gaps(run),
        groups=group_findings(run),
        changes=group_changes(run),
        owners=tables.owner_rows(run, rows),
        columns=tables.check_columns(run),
        topics=tables.across_frameworks(rows),
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def render_training(title: str, plots: list[Plot]) -> str:
    template = _environment().get_template("training.html.j2")
    return template.render(title=title, plots=plots, style=_asset("report.css"))


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("rlparity.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.filters.update(
        counted=wording.counted,
        number=wording.number,
        settings=wording.settings_text,
        some=wording.some,
        printable=wording.printable,
        place_text=wording.place_text,
        stage_text=wording.stage_text,
        line_place=wording.line_place,
        impact_text=wording.impact_text,
        size_text=sentences.size_text,
        cure_text=sentences.cure_text,
        only_with=sentences.only_with,
        owner=owner,
        cited=_cited,
        shell=shlex.quote,
        batch_text=sentences.batch_text,
    )
    environment.globals.update(
        CHECKS=CHECKS,
        SEVERITY_MEANS=SEVERITY_MEANS,
        LONGEST_SCRIPT=_LONGEST_SCRIPT,
        geometry=chart,
        grids=grid.grids,
    )
    return environment


def _printable(value: Any) -> Any:
    return wording.printable(value) if type(value) is str else value


def _cited(text: str) -> Markup:
    link = r'<a href="https://arxiv.org/abs/\1" rel="noreferrer">\g<0></a>'
    return Markup(_ARXIV.sub(link, str(escape(wording.printable(text)))))


def _asset(name: str) -> Markup:
    return Markup((files("rlparity.report") / "templates" / name).read_text("utf-8"))
