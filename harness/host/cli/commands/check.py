"""`rlparity check`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from rlparity.host.cli import options
from rlparity.host.cli.finish import exit_code, finish, prepare_outputs
from rlparity.host.errors import UsageError
from rlparity.host.progress import announce
from rlparity.host.runs.checking import Checking
from rlparity.host.runs.results import digest, now
from rlparity.host.runs.selection import Selection, parse_shard
from rlparity.host.upstreams.interpreters import find_interpreter
from rlparity.host.upstreams.subjects import NamedUpstream
from rlparity.host.workers.pool import default_jobs
from rlparity.model.requests import Plan
from rlparity.model.run import Run

Budget = Annotated[
    float | None,
    Option("--budget", metavar="SECONDS", min=0, help="Cut drawn cases to end in about this time."),
]
Shard = Annotated[
    str | None, Option("--shard", metavar="I/N", help="Every Nth target, from the Ith on.")
]
Latest = Annotated[bool, Option("--latest", help="The newest releases instead of the pins.")]
Excused = Annotated[
    list[str] | None,
    Option("--optional", metavar="NAME", help="Do not exit with 3 if it is unavailable."),
]


def check(
    subjects: options.Subjects = None,
    keyword: options.Keyword = None,
    no_steps: options.NoSteps = False,
    seed: options.Seed = None,
    cases: options.Cases = None,
    budget: Budget = None,
    jobs: options.Jobs = None,
    shard: Shard = None,
    out: options.Out = options.DEFAULT_OUT,
    json: options.Json = None,
    source: options.Sources = None,
    plugin: options.Plugins = None,
    installed: options.Installed = False,
    python: options.Python = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    batch: options.Batches = None,
    latest: Latest = False,
    optional: Excused = None,
    timeout: options.Timeout = None,
    fail_on: options.FailOn = None,
    exit_zero: options.ExitZero = False,
    full: options.Full = False,
    config: options.ConfigFile = None,
) -> None:
    """Check the losses of upstreams, or your own, against references and laws."""
    from rlparity.host.batches.staging import staged
    from rlparity.host.runs.drawing import draw_recipes, fresh_seed

    began, started = time.monotonic(), now()
    if latest and (installed or python):
        raise UsageError(f"Give either --latest or {'--python' if python else '--installed'}.")
    plan = Plan(seed=0, recipes=[], device=options.parse_device(device), dtype=dtype and str(dtype))
    interpreter = None if python is None else find_interpreter(python)
    installed = installed or interpreter is not None
    project = options.open_project(config, source, plugin)
    selection = Selection(keyword, parse_shard(shard), steps=not no_steps)
    wanted = project.subjects(subjects, pinned=not (installed or latest))
    if latest:
        wanted = [e if isinstance(e, Path) else NamedUpstream(e.spec, "latest") for e in wanted]
    project.add_optional(optional or [])
    logs = prepare_outputs(out, json)
    seed = fresh_seed() if seed is None else seed
    cases = project.config.cases if cases is None else cases
    chosen = {"python": interpreter and interpreter.version, "device": device, "dtype": plan.dtype}

    with staged(batch or []) as saved:
        environments, unavailable = project.environments(wanted, installed, interpreter)
        announce(f"Seed {seed}")
        checking = Checking(
            project=project,
            plan=replace(plan, seed=seed, recipes=draw_recipes(seed, cases), batches=saved.folders),
            selection=selection,
            jobs=jobs or saved.fitting_jobs(default_jobs()),
            timeout=options.time_limit(timeout, cases, saved.slots),
            logs=logs,
            deadline=None if budget is None else began + budget,
        )
        blank = Run(
            complete=False,
            seed=seed,
            started=started,
            tools={name: value for name, value in chosen.items() if isinstance(value, str)},
            fail_on=fail_on.literal if fail_on else project.config.fail_on,
            shard=list(selection.shard) if selection.shard else None,
            asked={
                "-k": (keyword or "").lower(),
                "--no-steps": "given" * no_steps,
                "--cases": str(cases),
                "the digest of --batch": digest(*batch) if batch else "",
                "the digest of the acceptances": digest(project.accepted_path),
            },
            batches=saved.profiles,
        )
        run = checking.run(environments, unavailable, blank)

    if checking.refusal and not run.targets:
        raise checking.refusal
    if not selection.matched and (run.complete or (selection.seen and exit_code(run) == 0)):
        raise selection.nothing_selected()
    code = finish(
        replace(run, seconds=round(time.monotonic() - began, 1)), out, json, exit_zero, full
    )
    raise checking.refusal or Exit(code)
