"""`rlparity pins`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from rlparity.host.cli import options
from rlparity.host.errors import UsageError
from rlparity.host.progress import announce
from rlparity.host.project.pins.search import up_to_the_top
from rlparity.host.project.pins.settling import Pin
from rlparity.host.project.project import Project, load_project
from rlparity.host.upstreams.spec import UpstreamSpec
from rlparity.host.upstreams.subjects import NamedUpstream
from rlparity.redaction import without_credentials


def pins(
    against: Annotated[
        Path | None,
        Option(
            "--against",
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="Another copy of the project: print NAME OLD NEW for each pin that moved since.",
        ),
    ] = None,
    config: options.ConfigFile = None,
) -> None:
    """Print the versions that this project pins."""
    project = load_project(config)
    specs = {
        each.spec.name: each.spec for each in project.named() if isinstance(each, NamedUpstream)
    }
    found = {name: pin for name, spec in specs.items() if (pin := project.pin(spec))}
    if not found:
        announce("This project's files pin none of the upstreams.")
    for name, pin in found.items():
        if against is None:
            print(f"{name}=={pin.version}")
            continue
        old = _earlier(Project(_same_folder_in(against, project), project.config), specs[name])
        if old and _spelt(old) != _spelt(pin):
            print(name, _spelt(old), _spelt(pin))


def _spelt(pin: Pin) -> str:
    """As `upgrade` takes it."""
    return f"git+{without_credentials(pin.fork)}@{pin.version}" if pin.fork else pin.version


def _same_folder_in(copy: Path, project: Project) -> Path:
    """The config may lie below the top of the repository."""
    inside = copy / os.path.relpath(project.root, up_to_the_top(project.root)[-1])
    return inside if inside.is_dir() else copy


def _earlier(other: Project, spec: UpstreamSpec) -> Pin | None:
    try:
        return other.pin(spec)
    except UsageError as error:
        announce(f"{spec.name} has no earlier pin to compare with: {error}")
        return None
