"""What every format says of a team's own runs."""

from collections.abc import Iterator

from rlparity.model.run import Run
from rlparity.model.training_run import TrainingRun
from rlparity.report.wording import some


def heading(run: Run, own: TrainingRun) -> str:
    place = f"Training {run.runs.index(own) + 1} of {len(run.runs)} trainings, " * bool(
        run.runs[1:]
    )
    version = ", ".join(filter(None, [f"{own.upstream} {own.version}", own.version_origin]))
    return f"{place}{own.origin}: {version}"


def rows(own: TrainingRun) -> dict[str, str]:
    return {**own.understood, "checked": some(own.targets, 8) or "nothing"}


def no_effect_lines(run: Run) -> Iterator[str]:
    for own in (each for each in run.runs if each.no_effect):
        keys = ", ".join(f"{key}={own.settings.get(key)}" for key in own.no_effect)
        yield f"Set, but no effect on this run's gradient{_of(run, own)}: {keys}."


def not_checked(run: Run) -> list[str]:
    return [f"{each}{_of(run, own)}" for own in run.runs for each in own.not_checked]


def override_text(run: Run, ids: list[str]) -> str | None:
    """What to add for any of these findings or changes."""
    for own in run.runs:
        if words := next((own.overrides[each] for each in ids if each in own.overrides), None):
            how = "add" if own.on_the_command_line else "write into the config file"
            return f"{how}{_of(run, own)}: {words}"
    return None


def _of(run: Run, own: TrainingRun) -> str:
    return f" ({own.origin})" * bool(run.runs[1:])
