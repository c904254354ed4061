"""A team's own run, as named on the command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from rlparity.host.errors import UsageError
from rlparity.host.launch.finding import trainings_of_command, trainings_of_file
from rlparity.host.project.profiles import Profile
from rlparity.host.upstreams.spec import UpstreamSpec

AFTER_THE_DASHES = "rlparity.command"


class WithACommand(TyperCommand):
    """Keeps what follows `--` apart, which click would join to the other arguments."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            args, ctx.meta[AFTER_THE_DASHES] = (
                args[: args.index("--")],
                args[args.index("--") + 1 :],
            )
        return super().parse_args(ctx, args)


def profiles_of(
    words: Sequence[str], command: Sequence[str] | None, spec: UpstreamSpec | None
) -> dict[str, Profile]:
    """By upstream. After a file's name, a `--` only sets its arguments apart from ours."""
    if words and words[0].startswith("-"):
        raise UsageError(f"No such option: {words[0]}. A command goes after `--`.")
    if words and not Path(words[0]).exists() and (words[1:] or "." not in words[0]):
        raise UsageError(f"{words[0]}: no such file. A command goes after `--`.")
    if words:
        trainings = trainings_of_file(Path(words[0]), [*words[1:], *(command or ())], spec)
    elif command:
        trainings = trainings_of_command(command, spec)
    else:
        raise UsageError("No command follows `--`.")
    return {
        name: Profile("the run", [each.launch for each in trainings if each.spec.name == name])
        for name in dict.fromkeys(each.spec.name for each in trainings)
    }
