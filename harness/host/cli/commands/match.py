"""`rlparity match`."""

from typing import Annotated

from typer import Argument, Exit

from rlparity.host.cli import options
from rlparity.host.cli.one_target import environment_of, open_target, parse_settings
from rlparity.host.errors import UsageError, suggestion
from rlparity.host.progress import say
from rlparity.host.runs.selection import Selection
from rlparity.host.workers.process import Worker
from rlparity.model.requests import ListTargets, Match, MatchTarget
from rlparity.model.targets import TargetInfo
from rlparity.report.wording import impact_text, settings_text

Searched = Annotated[
    str, Argument(metavar="UPSTREAM", help="NAME[==VERSION], whose targets are searched.")
]


def match(
    target: options.TargetName,
    upstream: Searched,
    output: options.Output = None,
    assignments: options.Assignments = None,
    keyword: options.Keyword = None,
    seed: options.FixedSeed = 0,
    source: options.Sources = None,
    config: options.ConfigFile = None,
    timeout: options.TimeLimit = 600.0,
) -> None:
    """Find the settings of another framework that give a target's gradients."""
    project = options.open_project(config, source)
    searched, selection = environment_of(upstream, project), Selection(keyword)
    with (
        open_target(target, project, False, timeout, unmarked=True) as (other, info),
        Worker(searched, timeout) as worker,
    ):
        output = _output(output, info)
        settings = (project.profile_for(info) or {}) | parse_settings(assignments, info)
        settings = {k: v for k, v in settings.items() if info.defaults[k] != v}
        candidates = selection(searched, worker.ask(ListTargets()))
        if not candidates:
            raise selection.nothing_selected()
        request = MatchTarget(
            target=info.id,
            output=output,
            settings=settings,
            candidates=[each.id for each in candidates if not each.broken],
            seed=seed,
        )
        matched = worker.ask(request, partner=other)
    found = matched.match
    say(f"{info.id}  {output}  ({info.version})  {settings_text(settings) or 'defaults'}", "bold")
    if found is None:
        say(f"No target of {searched.label} takes the same inputs and gives such an output.")
    else:
        _print(found, candidates[0].version)
    not_tried = [f"{each.id}: {each.broken}" for each in candidates if each.broken]
    not_tried += matched.not_tried
    for line in not_tried:
        say(f"not tried  {line}", "dim")
    raise Exit(0 if found and found.confirmed_on else 3 if not_tried else 1)


def _output(given: str | None, info: TargetInfo) -> str:
    outputs = [claim.output for claim in info.claims if not claim.metric]
    if not outputs:
        raise UsageError(f"{info.id} only logs metrics, so there is nothing to match.")
    if given is not None and given not in outputs:
        raise UsageError(f"{info.id} has no output {given!r}. {suggestion(given, outputs)}")
    return given or outputs[0]


def _print(found: Match, version: str) -> None:
    settings = settings_text(found.settings) or "defaults"
    say(f"{found.target}  {found.output}  ({version})  {settings}", "bold")
    if found.confirmed_on:
        say(f"The same {found.compared} on {found.confirmed_on} fresh cases, each as one batch.")
    else:
        say(f"No settings were found that give the same {found.compared}; these come nearest.")
    if found.differences:
        say("What remains with these settings:")
    for difference in found.differences:
        say(f"  {difference}")
    if found.impact:
        say(impact_text(found.impact))
