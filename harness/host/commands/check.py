"""`rlparity check`."""

import time
from dataclasses import replace
from typing import Annotated

from typer import Exit, Option

from rlparity.host import options
from rlparity.host.checking import Selection, gather
from rlparity.host.errors import UsageError
from rlparity.host.outputs import finish, now, prepare_outputs
from rlparity.host.pool import Pool, default_jobs
from rlparity.host.progress import announce
from rlparity.host.subjects import parse_subjects, prepare
from rlparity.host.upstreams import find_upstream
from rlparity.model.requests import Checked, CheckTarget, Plan
from rlparity.model.run import Run

Optional = Annotated[
    list[str] | None,
    Option(
        "--optional", metavar="NAME", help="Do not exit with 3 if this upstream is unavailable."
    ),
]


def check(
    subjects: options.Subjects = None,
    keyword: options.Keyword = None,
    seed: options.Seed = None,
    cases: options.Cases = options.DEFAULT_CASES,
    jobs: options.Jobs = None,
    out: options.Out = options.DEFAULT_OUT,
    json: options.Json = None,
    source: options.Sources = None,
    installed: options.Installed = False,
    optional: Optional = None,
    timeout: options.Timeout = None,
    fail_on: options.FailOn = options.Level.wrong,
    exit_zero: options.ExitZero = False,
) -> None:
    """Check the losses of upstreams, or your own, against references and laws."""
    from rlparity.host.drawing import draw_recipes, fresh_seed

    began, started = time.monotonic(), now()
    wanted, sources = parse_subjects(subjects), options.parse_sources(source)
    excused = {find_upstream(name).name for name in optional or []}
    logs = prepare_outputs(out, json)
    environments, unavailable = prepare(wanted, sources, use_installed=installed, optional=excused)
    seed = fresh_seed() if seed is None else seed
    announce(f"Seed {seed}")
    plan = Plan(seed=seed, recipes=draw_recipes(seed, cases))
    selection = Selection(keyword)
    pool = Pool[Checked](
        select=selection,
        work=lambda worker, target: worker.ask(CheckTarget(target=target.id, plan=plan)),
        jobs=jobs or default_jobs(),
        timeout=options.time_limit(timeout, cases),
        logs=logs,
    )
    visits = pool.run(environments)
    blank = Run(complete=False, seed=seed, started=started, fail_on=fail_on.literal)
    if pool.interrupted:
        blank = replace(blank, problems=["The run was interrupted."])
    run = gather(visits, unavailable, blank, excused)
    refusal = next((v.failure for v in visits if isinstance(v.failure, UsageError)), None)
    if run.complete and not selection.matched:
        raise selection.nothing_selected()
    if refusal and not run.targets:
        raise refusal
    code = finish(replace(run, seconds=round(time.monotonic() - began, 1)), out, json, exit_zero)
    if refusal:
        raise refusal
    raise Exit(code)
