"""Whether a program that a script starts is a training, and of which framework."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlparity.host.documents import read_text
from rlparity.host.errors import UsageError
from rlparity.host.shell.launchers import Started
from rlparity.host.shell.marks import Marks, is_unknown, marks_in, plain
from rlparity.host.upstreams.spec import UpstreamSpec, all_upstreams
from rlparity.model.training_run import Launch

FOLDERS_UP = 4


@dataclass(frozen=True)
class Training:
    spec: UpstreamSpec
    launch: Launch


def recognised(started: Started, marks: Marks, otherwise: UpstreamSpec | None) -> Training | None:
    name = plain(started.words[0])
    is_python = started.is_module or name.endswith(".py")
    entry = name.removesuffix(".py").replace("/", ".").strip(".") if is_python else started.program
    command = plain(" ".join([entry, *started.words[1:]]))
    folder = Path(plain(started.folder))
    on_the_path = filter(None, plain(started.variables.get("PYTHONPATH", "")).split(os.pathsep))
    above = Path(started.script).parents[:FOLDERS_UP] if started.script else ()
    roots = [folder, *(folder / each for each in on_the_path), *above]
    own = next((s for s in all_upstreams() if _matches(s.launch.own, command)), None)
    source = next(_files_of(name, roots), None) if is_python and not own else None
    spec = own or (_recipe_of(command, source) if is_python else None) or otherwise
    if spec is None:
        return None
    # An empty word is what is left of a variable that is not set.
    words = [each for each in started.words[1:] if plain(each).strip() or is_unknown(each)]
    if doubt := next((w for w in words if is_unknown(w.partition("=")[0]) and "=" in w), None):
        raise UsageError(f"{started.place}: an argument's name hangs on {marks.reason(doubt)}.")
    launch = Launch(
        origin=started.place,
        entry=entry,
        is_recipe=own is None,
        source=str(source) if source else None,
        roots=list(dict.fromkeys(map(str, roots))),
        arguments=[plain(each) + "1" * _lacks_a_value(each) for each in words],
        unknown={n: why for n, each in enumerate(words) if (why := marks.reason(each))},
        folder=str(folder),
        variables={
            key: f"<{marks.reason(value)}>" if is_unknown(value) else plain(value)
            for key, value in started.variables.items()
            if os.environ.get(key) != value and key not in ("PWD", "OLDPWD")
        },
        options={
            key: plain(value) for key, value in started.options.items() if not marks_in(value)
        },
    )
    return Training(spec, launch)


def _lacks_a_value(word: str) -> bool:
    return bool(marks_in(word)) and plain(word).endswith("=")


def _matches(pattern: str | None, text: str) -> bool:
    return pattern is not None and re.search(pattern, text) is not None


def _recipe_of(command: str, source: Path | None) -> UpstreamSpec | None:
    specs = [each for each in all_upstreams() if not _matches(each.launch.no_training, command)]
    found = [each for each in specs if _matches(each.launch.recipe_command, command)]
    if not found and source is not None:
        text = read_text(source)
        found = [each for each in specs if _matches(each.launch.recipe_source, text)]
    return found[0] if found else None


def _files_of(entry: str, roots: Sequence[Path]) -> Iterator[Path]:
    """A repository of recipes may be cloned under another name than its package has."""
    parts = (
        Path(entry).parts if entry.endswith(".py") else f"{entry.replace('.', '/')}.py".split("/")
    )
    for start in range(2 if parts[2:] else 1):
        for root in roots:
            if os.path.isfile(path := root.joinpath(*parts[start:])):
                yield path
