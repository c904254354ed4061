"""The trainings of a command, a launch script or a config file."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlparity.host.documents import read_text
from rlparity.host.errors import UsageError
from rlparity.host.launch.recognising import Training, recognised
from rlparity.host.shell.reading import ScriptReader
from rlparity.host.upstreams.spec import UpstreamSpec, all_upstreams
from rlparity.model.training_run import Launch
from rlparity.report.wording import some

CONFIG_SUFFIXES = (".yaml", ".yml", ".toml")
MOST_TRAININGS = 32


def trainings_of_command(
    words: Sequence[str], spec: UpstreamSpec | None = None, folder: Path = Path()
) -> list[Training]:
    reader = _reader(folder)
    reader.read_command(words)
    return _trainings(reader, "the command", spec, insists=spec is not None)


def trainings_of_file(
    path: Path, arguments: Sequence[str], spec: UpstreamSpec | None = None, folder: Path = Path()
) -> list[Training]:
    """`folder` is where it would be started."""
    text, suffix = read_text(path), path.suffix.lower()
    if suffix in CONFIG_SUFFIXES:
        launch = Launch(
            origin=str(path),
            config=str(path.absolute()),
            arguments=list(arguments),
            partial=True,
            folder=str(folder.absolute()),
            roots=[str(folder.absolute())],
        )
        return [Training(spec or upstream_of_config(path, text), launch)]
    if suffix == ".py":
        return trainings_of_command(["python", str(path.absolute()), *arguments], spec, folder)
    reader = _reader(folder)
    reader.read_file(path.absolute(), arguments)
    if arguments and not re.search(r"\$\{?[@*1-9]|getopts", text):
        raise UsageError(
            f'{path} does not read its arguments. End its training command with "$@", '
            "or write them into it."
        )
    return _trainings(reader, str(path), spec, insists=False)


def upstreams_of_config(path: Path, text: str) -> list[UpstreamSpec]:
    return [
        spec
        for spec in all_upstreams()
        if spec.launch.config and path.suffix.lower() in spec.launch.suffixes
        if re.search(spec.launch.config, text, re.MULTILINE)
    ]


def upstream_of_config(path: Path, text: str) -> UpstreamSpec:
    fitting = upstreams_of_config(path, text)
    if len(fitting) != 1:
        which = " or of ".join(spec.name for spec in fitting)
        doubt = f"may be a config of {which}" if fitting else "is no training config that is known"
        raise UsageError(f"{path} {doubt}. Name its framework with --upstream NAME.")
    return fitting[0]


def _reader(folder: Path) -> ScriptReader:
    programs = [name for spec in all_upstreams() for name in spec.launch.programs]
    return ScriptReader(programs, os.environ, str(folder.absolute()))


def _trainings(
    reader: ScriptReader, name: str, spec: UpstreamSpec | None, insists: bool
) -> list[Training]:
    """With `insists`, an entry point that nothing identifies is a recipe's of that upstream."""
    found: list[Training] = []
    for started in reader.started:
        training = recognised(started, reader.marks, None)
        if training and training not in found and spec in (None, training.spec):
            found.append(training)
        if len(found) > MOST_TRAININGS:
            raise UsageError(f"{name} starts more than {MOST_TRAININGS} trainings. Name one.")
    if not found and insists and reader.started:
        found += filter(None, [recognised(reader.started[-1], reader.marks, spec)])
    if not found:
        raise UsageError(_why_none(reader, name, spec))
    remarks = [f"{some(reader.unread)}, which is not here: nothing that it sets was seen"]
    remarks *= bool(reader.unread)
    return [Training(each.spec, replace(each.launch, remarks=remarks)) for each in found]


def _why_none(reader: ScriptReader, name: str, spec: UpstreamSpec | None) -> str:
    said = [f"{name} starts no training of {spec.name if spec else 'a framework that is known'}."]
    said += [f"It ends at {reader.exit}."] * bool(reader.exit)
    said += [f"Not found: {some(reader.unread)}."] * bool(reader.unread)
    if reader.started:
        said.append(f"It would run {some((each.program for each in reader.started[::-1]), 5)}.")
        said.append("If one of these trains, give its command after `--upstream NAME --`.")
    return " ".join(said)
