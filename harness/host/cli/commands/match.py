"""`rlparity match`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit

from rlparity.host.cli import options
from rlparity.host.cli.one_target import environment_of, open_target, parse_settings
from rlparity.host.cli.own_run import AFTER_THE_DASHES, profiles_of
from rlparity.host.errors import UsageError, suggestion
from rlparity.host.progress import say
from rlparity.host.project.project import Project
from rlparity.host.runs.selection import Selection
from rlparity.host.workers.process import Worker
from rlparity.model.requests import ListTargets, Match, MatchTarget, SpellOverrides
from rlparity.model.targets import TargetInfo
from rlparity.model.training_run import Launch
from rlparity.model.witness import Settings
from rlparity.report.wording import impact_text, settings_text

Words = Annotated[
    list[str] | None,
    Argument(
        metavar="TARGET UPSTREAM | FILE UPSTREAM | UPSTREAM -- COMMAND",
        help="A target as for `identify`, or a run as for `preflight`; "
        "and NAME[==VERSION], whose targets are searched.",
    ),
]


@dataclass(frozen=True)
class Wanted:
    info: TargetInfo
    settings: Settings


def match(
    context: Context,
    words: Words = None,
    output: options.Output = None,
    assignments: options.Assignments = None,
    keyword: options.Keyword = None,
    seed: options.FixedSeed = 0,
    source: options.Sources = None,
    config: options.ConfigFile = None,
    timeout: options.TimeLimit = 600.0,
) -> None:
    """Find the settings of another framework that give a target's or a run's gradients."""
    command = context.meta.get(AFTER_THE_DASHES)
    words = words or []
    if command is not None and len(words) + len(command) == 2:
        words, command = [*words, *command], None
    if len(words) != 1 + (command is None):
        raise UsageError("match takes TARGET UPSTREAM, FILE UPSTREAM, or UPSTREAM -- COMMAND.")
    *given, upstream = words
    project, selection = options.open_project(config, source), Selection(keyword)
    searched = environment_of(upstream, project)
    is_a_run = command is not None or (Path(given[0]).is_file() and given[0][-3:] != ".py")
    if is_a_run and (assignments or output):
        raise UsageError("--set and --output are for one target. A run has its own settings.")
    opened = (
        _of_a_run(project, given, command, timeout)
        if is_a_run
        else _of_a_target(project, given[0], assignments, timeout)
    )
    with opened as (other, wanted), Worker(searched, timeout) as worker:
        outputs = [_output(output, each.info) for each in wanted]
        candidates = selection(searched, worker.ask(ListTargets()))
        if not candidates:
            raise selection.nothing_selected()
        not_tried = [f"{each.id}: {each.broken}" for each in candidates if each.broken]
        found = []
        for each, name in zip(wanted, outputs, strict=True):
            settings = {k: v for k, v in each.settings.items() if each.info.defaults[k] != v}
            request = MatchTarget(
                target=each.info.id,
                output=name,
                settings=settings,
                candidates=[target.id for target in candidates if not target.broken],
                seed=seed,
            )
            matched = worker.ask(request, partner=other)
            shown = settings_text(settings) or "defaults"
            say(f"{each.info.id}  {name}  ({each.info.version})  {shown}", "bold")
            _print(matched.match, searched.label, candidates[0].version)
            found.append(matched.match)
            not_tried += matched.not_tried
        if searched.spec and searched.spec.launch.own:
            _print_overrides(worker, list(filter(None, found)), candidates)
    for line in dict.fromkeys(not_tried):
        say(f"not tried  {line}", "dim")
    is_matched = all(each and each.confirmed_on for each in found)
    raise Exit(0 if is_matched else 3 if not_tried else 1)


@contextmanager
def _of_a_target(
    project: Project, name: str, assignments: list[str] | None, timeout: float
) -> Iterator[tuple[Worker, list[Wanted]]]:
    with open_target(name, project, False, timeout, unmarked=True) as (worker, info):
        if info.upstream in project.profiles:
            project.read_profile(worker, worker.ask(ListTargets()).targets)
        own, *_ = project.profiles_for(info) or [{}]
        yield worker, [Wanted(info, own | parse_settings(assignments, info))]


@contextmanager
def _of_a_run(
    project: Project, words: Sequence[str], command: Sequence[str] | None, timeout: float
) -> Iterator[tuple[Worker, list[Wanted]]]:
    """Each term of its loss, and its estimator, is matched by itself."""
    (name, profile), *others = profiles_of(words, command, None).items()
    if others or profile.launches[1:]:
        raise UsageError("It starts several trainings, and match takes one. Give its command.")
    with Worker(environment_of(name, project), timeout) as worker:
        targets = {each.id: each for each in worker.ask(ListTargets()).targets}
        reading = profile.read_by(worker, list(targets.values()))[0].reading
        wanted = [Wanted(targets[each.target], each.settings) for each in reading.reached]
        for line in reading.run.not_checked:
            say(f"not matched  {line}", "dim")
        yield worker, [each for each in wanted if not each.info.is_step]


def _output(given: str | None, info: TargetInfo) -> str:
    outputs = [claim.output for claim in info.claims if not claim.metric]
    if not outputs:
        raise UsageError(f"{info.id} only logs metrics, so there is nothing to match.")
    if given is not None and given not in outputs:
        raise UsageError(f"{info.id} has no output {given!r}. {suggestion(given, outputs)}")
    return given or outputs[0]


def _print(found: Match | None, upstream: str, version: str) -> None:
    if found is None:
        say(f"No target of {upstream} takes the same inputs and gives such an output.")
        return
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


def _print_overrides(worker: Worker, found: list[Match], targets: Sequence[TargetInfo]) -> None:
    """Two terms may want different values of a key that they share."""
    requires = {target.id: target.requires for target in targets}
    launch, texts = Launch(origin="the defaults", partial=True), []
    by_key: Settings = {}
    for each in found:
        settings = requires[each.target] | each.settings
        spelled = worker.ask(SpellOverrides(launch=launch, of=each.target, settings=settings))
        for key in (k for k, v in spelled.settings.items() if by_key.get(k, v) != v):
            say(f"The terms need different values of {key}, so no one config gives them all.")
        new = {k: v for k, v in spelled.settings.items() if k not in by_key}
        texts += [spelled.words or settings_text(spelled.settings)] * bool(new)
        by_key |= new
    if found:
        nearest = ", for the nearest" * (not all(each.confirmed_on for each in found))
        say(f"Overrides{nearest}: {' '.join(texts) or 'none'}")
