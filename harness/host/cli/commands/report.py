"""`rlparity report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from rlparity.host.cli import options
from rlparity.host.cli.finish import finish, prepare_outputs
from rlparity.host.errors import UsageError
from rlparity.host.runs.merging import merge
from rlparity.host.runs.results import read_result


def report(
    results: Annotated[list[Path], Argument(metavar="RESULT.json...", show_default=False)],
    out: options.Out = options.DEFAULT_OUT,
    json: options.Json = None,
    exit_zero: options.ExitZero = False,
    full: options.Full = False,
) -> None:
    """Merge stored results, such as the shards of one run, and write their reports."""
    inputs = {path.resolve(): path for path in results}
    run = merge({path: read_result(path) for path in inputs.values()})
    for written in filter(None, (out / "result.json", json)):
        if written.resolve() in inputs and run != read_result(written):
            raise UsageError(f"{written} is an input and would be overwritten. Write elsewhere.")
    prepare_outputs(out, json)
    raise Exit(finish(run, out, json, exit_zero, full))
