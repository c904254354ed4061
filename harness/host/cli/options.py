"""The options that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from rlparity.host.errors import UsageError
from rlparity.host.limits import DEFAULT_CASES as DEFAULT_CASES
from rlparity.host.limits import MAX_CASES
from rlparity.host.project.project import Project, load_project
from rlparity.host.runs.results import DEFAULT_OUT as DEFAULT_OUT
from rlparity.host.runs.results import LATEST_RESULT
from rlparity.host.upstreams.spec import find_upstream


class Level(StrEnum):
    wrong = "wrong"
    fragile = "fragile"

    @property
    def literal(self) -> Literal["wrong", "fragile"]:
        return "wrong" if self is Level.wrong else "fragile"


class DtypeName(StrEnum):
    bfloat16 = "bfloat16"
    float32 = "float32"
    float64 = "float64"


Subjects = Annotated[
    list[str] | None,
    Argument(
        metavar="[NAME[==VERSION] | FILE.py]...",
        help="Default: what rlparity.toml names, else the built-in pins.",
        show_default=False,
    ),
]
Keyword = Annotated[
    str | None, Option("-k", metavar="TEXT", help="Only targets whose id contains this.")
]
NoSteps = Annotated[
    bool, Option("--no-steps", help="Leave out the training steps, which take most of the time.")
]
Seed = Annotated[
    int | None, Option("--seed", metavar="N", help="Default: a fresh one, which is printed.")
]
_CASES = f"Drawn cases after the fixed ones. Default: {DEFAULT_CASES}."
Cases = Annotated[int | None, Option("--cases", metavar="N", min=0, max=MAX_CASES, help=_CASES)]
Jobs = Annotated[
    int | None,
    Option("--jobs", metavar="N", min=1, max=256, help="Workers. Default: one a core, up to 8."),
]
Out = Annotated[Path, Option("--out", metavar="DIR", help="Where the reports go.")]
Json = Annotated[Path | None, Option("--json", metavar="FILE", help="Also write the JSON here.")]
From = Annotated[
    Path | None,
    Option("--from", metavar="FILE", help=f"A stored result. Default: {LATEST_RESULT}."),
]
Sources = Annotated[
    list[str] | None,
    Option("--source", metavar="NAME=DIR", help="A local checkout or git repository."),
]
Plugins = Annotated[
    list[str] | None,
    Option("--plugin", metavar="NAME=MODULE", help="Your module or file that registers losses."),
]
FailOn = Annotated[Level | None, Option(help="The mildest severity that fails. Default: wrong.")]
ExitZero = Annotated[bool, Option("--exit-zero", help="Exit with 0 instead of 1.")]
Full = Annotated[bool, Option("--full", help="Print every cause in full, and not only the worst.")]
Timeout = Annotated[
    float | None,
    Option(
        "--timeout",
        metavar="SECONDS",
        min=0.1,
        help="Time limit for one target. Default: 180, and more for more cases or a batch.",
    ),
]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="FILE", help="Default: the nearest rlparity.toml.")
]
Installed = Annotated[
    bool, Option("--installed", help="Use the upstreams installed in this environment.")
]
Python = Annotated[
    str | None,
    Option("--python", metavar="PATH", help="Run in this Python, with the upstreams that it has."),
]
Device = Annotated[
    str | None, Option("--device", metavar="NAME", help="Where targets run: cpu, cuda, cuda:1.")
]
Dtype = Annotated[
    DtypeName | None, Option("--dtype", help="Of every input. Default: float32 and float64.")
]
Batches = Annotated[
    list[Path] | None,
    Option("--batch", metavar="FILE", help="Also run on this saved batch: safetensors or npz."),
]
TargetName = Annotated[
    str,
    Argument(
        metavar="TARGET",
        help="An id from `rlparity list`, with ==VERSION if wanted; or FILE.py[::FUNCTION].",
    ),
]
Output = Annotated[
    str | None, Option("--output", metavar="NAME", help="Default: the target's main output.")
]
TimeLimit = Annotated[float, Option("--timeout", metavar="SECONDS", min=0.1, help="Time limit.")]
FixedSeed = Annotated[int, Option("--seed", metavar="N", help="Decides the cases.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="One of the target's settings.")
]


def open_project(
    config: Path | None, sources: list[str] | None, plugins: list[str] | None = None
) -> Project:
    """The project, with what --source and --plugin add to its config."""
    project = load_project(config)
    project.add_plugins(_parse_plugins(plugins))
    project.add_sources(parse_sources(sources))
    return project


def parse_sources(given: list[str] | None) -> dict[str, Path]:
    sources = {}
    for each in given or []:
        name, _, folder = each.partition("=")
        if not name or not folder:
            raise UsageError(f"--source takes NAME=DIR, not {each!r}.")
        path = Path(folder).expanduser()
        if not path.is_dir():
            raise UsageError(f"--source {each}: no such folder.")
        sources[find_upstream(name).name] = path
    return sources


def _parse_plugins(given: list[str] | None) -> dict[str, list[str]]:
    plugins: dict[str, list[str]] = {}
    for each in given or []:
        name, _, module = each.partition("=")
        if not name or not module:
            raise UsageError(f"--plugin takes NAME=MODULE, not {each!r}.")
        plugins.setdefault(find_upstream(name).name, []).append(module)
    return plugins


def parse_device(given: str | None) -> str:
    if given is not None and not re.fullmatch(r"[a-z]+(:[0-9]{1,3})?", given):
        raise UsageError(f"--device takes a name such as cpu, cuda or cuda:1, not {given!r}.")
    return given or "cpu"


def time_limit(timeout: float | None, cases: int, saved_slots: int = 0) -> float:
    return timeout or 180.0 + max(cases - DEFAULT_CASES, 0) + saved_slots // 5000
