"""The targets of one test run: each searched once, in this process, and reported together."""

import hashlib
import os
import time
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from rlparity.atomic import replace_text
from rlparity.host.acceptance.rules import judge_findings, stale_findings, with_stored
from rlparity.host.cli.options import parse_sources
from rlparity.host.errors import WorkerFailed
from rlparity.host.project.config import find_config
from rlparity.host.project.project import Project, load_project
from rlparity.host.runs.checking import gather
from rlparity.host.runs.merging import merge
from rlparity.host.runs.results import now, tool_versions
from rlparity.host.runs.script_metadata import ScriptMetadata
from rlparity.host.upstreams.environments import Environment
from rlparity.host.workers.process import Counterparts
from rlparity.model.recipe import Recipe
from rlparity.model.requests import Checked, CheckTarget, FileSource, Plan, Replayed, ReplayWitness
from rlparity.model.run import Run
from rlparity.pytest_plugin.global_state import global_state_kept
from rlparity.pytest_plugin.invocation import Invocation
from rlparity.report import json_file
from rlparity.report.files import write_reports
from rlparity.report.sentences import tally
from rlparity.report.verdict import gaps, verdict
from rlparity.report.wording import counted, one_line

if TYPE_CHECKING:
    from rlparity.api import Target
    from rlparity.worker.targets.loading import Suite


class Session:
    def __init__(self, asked: Invocation) -> None:
        self.asked = asked
        self._runs: dict[str, Run] = {}
        self._counterparts = Counterparts(lambda name: self.project.locate(name))

    @cached_property
    def project(self) -> Project:
        project = load_project(find_config(self.asked.root), self.asked.root)
        project.add_sources(parse_sources(self.asked.sources))
        project.add_optional(self.asked.optional)
        return project

    def check_once(self, key: str, path: Path, name: str, target: "Target") -> Run:
        """Of several test processes, the first that needs a target searches it."""
        if key in self._runs:
            return self._runs[key]
        if (file := self._shared_file(key)) is None:
            return self.keep(key, self.check(path, name, target))
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                return self.keep(key, self.check(path, name, target))
        self._runs[key] = json_file.load(file)
        return self._runs[key]

    def keep(self, key: str, run: Run) -> Run:
        self._runs[key] = run
        if file := self._shared_file(key):
            replace_text(file, json_file.dumps(run))
        return run

    def _shared_file(self, key: str) -> Path | None:
        if (folder := self.asked.shared) is None:
            return None
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder / f"{hashlib.sha256(ascii(key).encode()).hexdigest()}.json"

    def check(
        self,
        path: Path,
        name: str,
        target: "Target",
        seed: int | None = None,
        cases: int | None = None,
    ) -> Run:
        """Raises UsageError if the project's files or the options are at fault."""
        asked, project, began, started = self.asked, self.project, time.monotonic(), now()
        seed = asked.seed if seed is None else seed
        cases = next(n for n in (cases, asked.cases, project.config.cases) if n is not None)
        with global_state_kept():
            plan = Plan(
                seed=seed, recipes=_recipes(seed, cases), illustrate=bool(asked.out), locate=True
            )
            checked = self._search(path, f"{path.stem}/{name}".lower(), target, plan)
        blank = Run(
            complete=False,
            seed=seed,
            started=started,
            seconds=time.monotonic() - began,
            tools=tool_versions() | {"cases": str(cases)},
            fail_on=asked.fail_on or project.config.fail_on,
        )
        run = gather(blank, [checked], project.optional)
        return replace(run, stale=stale_findings(run, project.accepted)) if run.complete else run

    def _search(self, path: Path, target_id: str, target: "Target", plan: Plan) -> Checked:
        # Imported here: the controller of several test processes only gathers, and needs no torch.
        from rlparity.api import Catalogue
        from rlparity.worker.handlers.check import check_target
        from rlparity.worker.targets.loading import Suite

        catalogue = Catalogue(targets={target_id: lambda: target})
        suite = Suite(FileSource(path=str(path)), catalogue, self._counterparts.answer)
        entries = self.project.accepted_for(target_id)
        request = CheckTarget(target=target_id, plan=with_stored(plan, entries))
        checked = check_target(suite, request)
        judged = judge_findings(checked.findings, entries, partial(_replay, suite))
        metadata = ScriptMetadata(Environment(source=suite.source))
        return replace(checked, findings=list(map(metadata.added_to, judged)))

    def conclude(self) -> tuple[list[str], bool]:
        """The lines of the summary, and whether any report that was asked for is written."""
        runs, shared, out = list(self._runs.values()), self.asked.shared, self.asked.out
        if shared is not None:
            runs = [json_file.load(file) for file in shared.glob("*.json")]
        if not runs:
            return [], True
        run = _as_one(runs)
        seeds = run.tools.get("seeds", run.seed)
        extent = f"{counted(len(runs), 'target')}, seed {seeds}."
        lines = [f"{extent} {verdict(run).sentence} {tally(run)}"]
        told = [gap for gap in gaps(run) if gap.breaks_run or gap.kind == "caution"]
        lines += [f"Not checked: {gap.what}: {gap.why}" for gap in told]
        if run.stale:
            lines.append(f"Stale, accepted but no longer found: {', '.join(run.stale)}")
        written = True
        if out is not None:
            try:
                write_reports(run, out)
                lines.append(f"Report: {os.path.relpath(out / 'report.html')}")
            except OSError as error:
                lines.append(f"Cannot write {error.filename or out}: {error.strerror}.")
                written = False
        return list(map(one_line, lines)), written

    def close(self) -> None:
        self._counterparts.close()


def _as_one(runs: list[Run]) -> Run:
    """Two test files with one name can give two targets one id, and a report holds only one."""
    by_id: dict[str, Run] = {}
    for run in sorted(runs, key=lambda run: (run.targets[0].id, not run.failing_findings())):
        target_id = run.targets[0].id
        if (first := by_id.setdefault(target_id, run)) is not run:
            problem = f"Two targets have the id {target_id}, and the report has one. Rename either."
            by_id[target_id] = replace(first, complete=False, problems=[problem])
    return merge({Path(str(number)): run for number, run in enumerate(by_id.values())})


@cache
def _recipes(seed: int, cases: int) -> list[Recipe]:
    from rlparity.host.runs.drawing import draw_recipes

    return draw_recipes(seed, cases)


def _replay(suite: "Suite", request: ReplayWitness) -> Replayed:
    from rlparity.worker.handlers.replay import replay_witness
    from rlparity.worker.sides.remote import SideLost

    try:
        return replay_witness(suite, request)
    except (Exception, SideLost) as error:
        raise WorkerFailed(f"{type(error).__name__}: {error}") from error
