"""`rlparity train`."""

from pathlib import Path
from typing import Annotated

from rich.console import Console
from rich.table import Table
from typer import Exit, Option

from rlparity.host.cli import options
from rlparity.host.cli.one_target import open_target, parse_settings
from rlparity.host.documents import write_atomically
from rlparity.host.errors import UsageError
from rlparity.model.toy import Curves, Toy, TrainToy, describe, training_plots
from rlparity.report.wording import printable

_DEFAULT = Toy()
_ROWS_SHOWN = 10


def _setting(help_text: str) -> object:
    return Option(help=help_text, metavar="N")


def train(
    target: options.TargetName,
    output: options.Output = None,
    assignments: options.Assignments = None,
    rounds: Annotated[int, _setting("Rounds of sampling.")] = _DEFAULT.rounds,
    groups: Annotated[int, _setting("Groups sampled in a round.")] = _DEFAULT.groups,
    group_size: Annotated[int, _setting("Responses in a group.")] = _DEFAULT.group_size,
    updates: Annotated[int, _setting("Steps of SGD in a round.")] = _DEFAULT.updates,
    learning_rate: Annotated[float, _setting("The rate of SGD.")] = _DEFAULT.learning_rate,
    beta: Annotated[float, _setting("The weight of an output that is a KL term.")] = _DEFAULT.beta,
    width: Annotated[int, _setting("Slots that a response is padded to.")] = _DEFAULT.width,
    micro_batches: Annotated[int, _setting("Parts of each batch.")] = _DEFAULT.micro_batches,
    seed: Annotated[int, _setting("Decides the samples.")] = _DEFAULT.seed,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also plot the curves.")] = None,
    source: options.Sources = None,
    installed: options.Installed = False,
    config: options.ConfigFile = None,
    timeout: options.TimeLimit = 600.0,
) -> None:
    """Train a toy policy with a target and with its reference, and compare reward and KL."""
    from rlparity.report.html import render_training

    try:
        toy = Toy(
            rounds=rounds,
            groups=groups,
            group_size=group_size,
            updates=updates,
            learning_rate=learning_rate,
            beta=beta,
            width=width,
            micro_batches=micro_batches,
            seed=seed,
        )
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    project = options.open_project(config, source)
    with open_target(target, project, installed, timeout) as (worker, info):
        settings = parse_settings(assignments, info)
        trained = worker.ask(TrainToy(target=info.id, output=output, settings=settings, toy=toy))
    title = printable(f"{info.id} {info.version}, {trained.output}")
    if trained.calibration is None or trained.target is None:
        raise UsageError(f"{title} cannot train the toy: {printable(trained.refusal or '')}.")
    curves = {"target": trained.target}
    if trained.reference:
        curves["reference"] = trained.reference
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(title, style="bold")
    console.print(_table(curves, toy.rounds))
    console.print(describe(toy, trained.calibration))
    if trained.reference is None:
        console.print("This output claims no reference, so there is nothing to set beside it.")
    stops = {label: each.stopped for label, each in curves.items() if each.stopped}
    for label, reason in stops.items():
        console.print(printable(f"With the {label} it stopped: {reason}."), style="bold yellow")
    if html is not None:
        page = render_training(title, training_plots(toy, trained.calibration, curves))
        write_atomically(html, page)
    raise Exit(3 if stops else 0)


def _table(curves: dict[str, Curves], rounds: int) -> Table:
    columns = {f"reward, {label}": each.reward for label, each in curves.items()}
    columns |= {f"KL, {label}": each.kl for label, each in curves.items()}
    table = Table(box=None)
    for heading in ("round", *columns):
        table.add_column(heading, justify="right")
    for at in sorted({rounds * step // _ROWS_SHOWN for step in range(_ROWS_SHOWN + 1)}):
        table.add_row(str(at), *(f"{x[at]:.4f}" if at < len(x) else "-" for x in columns.values()))
    return table
