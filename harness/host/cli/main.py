"""The command line: its commands, and the one place where failures become exit codes."""

import signal
import sys
import tempfile
import traceback
from contextlib import suppress
from importlib.metadata import version
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from rlparity.host.cli.commands import cache
from rlparity.host.cli.commands.accept import accept
from rlparity.host.cli.commands.bisect import bisect
from rlparity.host.cli.commands.check import check
from rlparity.host.cli.commands.identify import identify
from rlparity.host.cli.commands.init import init
from rlparity.host.cli.commands.list_targets import list_targets
from rlparity.host.cli.commands.match import match
from rlparity.host.cli.commands.pins import pins
from rlparity.host.cli.commands.preflight import preflight
from rlparity.host.cli.commands.replay import replay
from rlparity.host.cli.commands.report import report
from rlparity.host.cli.commands.train import train
from rlparity.host.cli.commands.upgrade import upgrade
from rlparity.host.cli.own_run import WithACommand
from rlparity.host.cli.streams import guarded_streams
from rlparity.host.errors import Unavailable, UsageError, WorkerFailed
from rlparity.host.progress import announce
from rlparity.redaction import redacted, remember_environment


class Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        # Typer would turn it into the exit code 130.
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            _fail("Interrupted.", 3)


app = typer.Typer(
    cls=Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command(cls=WithACommand, context_settings={"ignore_unknown_options": True})(preflight)
app.command()(check)
app.command("list")(list_targets)
app.command()(upgrade)
app.command()(bisect)
app.command()(replay)
app.command()(identify)
app.command(cls=WithACommand)(match)
app.command()(train)
app.command()(init)
app.command()(pins)
app.command()(accept)
app.command()(report)
app.add_typer(cache.app, name="cache")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rlparity {version('rlparity')}")
        raise typer.Exit


@app.callback()
def overview(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Test the losses of RL frameworks against independent references.

    Exit codes: 0 nothing fails; 1 a finding or a change fails the run; 2 wrong usage;
    3 something could not be run.
    """


def _fail(message: str, code: int) -> NoReturn:
    with suppress(OSError), guarded_streams():
        announce(message)
    sys.exit(code)


def run_app(commands: typer.Typer) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    remember_environment()
    try:
        with guarded_streams():
            commands(prog_name="rlparity")
    except UsageError as error:
        _fail(f"Error: {error}", 2)
    except (Unavailable, WorkerFailed) as error:
        _fail(f"Could not run: {error}", 3)
    except Exception as error:
        _fail(f"rlparity crashed: {type(error).__name__}: {error}{_saved_traceback(error)}", 3)


def _saved_traceback(error: Exception) -> str:
    try:
        with tempfile.NamedTemporaryFile(
            "w", prefix="rlparity-", suffix=".log", errors="backslashreplace", delete=False
        ) as log:
            log.write(redacted("".join(traceback.format_exception(error))))
    except OSError:
        return ""
    return f"\nTraceback: {log.name}"


def main() -> None:
    run_app(app)
