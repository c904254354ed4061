"""`rlparity pins`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from rlparity.host.cli import options
from rlparity.host.errors import UsageError
from rlparity.host.progress import announce
from rlparity.host.project.project import Project, load_project
from rlparity.host.upstreams.spec import UpstreamSpec
from rlparity.host.upstreams.subjects import NamedUpstream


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
        old = _earlier(Project(against, project.config), specs[name])
        if old and old != pin.version:
            print(name, old, pin.version)


def _earlier(other: Project, spec: UpstreamSpec) -> str | None:
    try:
        pin = other.pin(spec)
    except UsageError as error:
        announce(f"{spec.name} has no earlier pin to compare with: {error}")
        return None
    return pin.version if pin else None
