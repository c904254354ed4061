"""`python -m rlparity.host.lock NAME` writes the exact packages of a pin for this Python."""

import tempfile
from importlib.metadata import distributions
from pathlib import Path

import typer
from packaging.utils import canonicalize_name
from packaging.version import Version

from rlparity.host.cli.main import run_app
from rlparity.host.cli.options import Sources, parse_sources
from rlparity.host.documents import write_atomically
from rlparity.host.upstreams.overlays import install
from rlparity.host.upstreams.releases import release_date
from rlparity.host.upstreams.spec import find_upstream


def lock(name: str, source: Sources = None) -> None:
    """Resolve an upstream's pin as of its release, and write the lock for this Python."""
    spec = find_upstream(name)
    pin = Version(spec.pin)
    released = release_date(spec, pin, parse_sources(source).get(spec.name))
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(scratch, "site-packages")
        install(spec, pin, target, released=released)
        found = distributions(path=[str(target)])
        lines = sorted(f"{canonicalize_name(each.name)}=={each.version}\n" for each in found)
    header = f"# Written by `python -m rlparity.host.lock {spec.name}`.\n"
    write_atomically(spec.lock_file, header + "".join(lines))
    print(f"Locked {len(lines)} packages in {spec.lock_file}")


if __name__ == "__main__":
    app = typer.Typer(add_completion=False)
    app.command()(lock)
    run_app(app)
