"""Overlays: an upstream's packages in a cached folder, to go in front of the host's torch."""

import hashlib
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import Version
from uv import find_uv_bin

from rlparity.host.errors import Unavailable
from rlparity.host.progress import announce
from rlparity.host.upstreams.cache_folder import cached
from rlparity.host.upstreams.index import configured_index
from rlparity.host.upstreams.spec import UpstreamSpec

NEVER_INSTALLED = (
    *(
        "torch",
        "torchvision",
        "torchaudio",
        "triton",
        "xformers",
        "flash-attn",
        "flashinfer-python",
    ),
    *("vllm", "sglang", "bitsandbytes", "cupy-cuda12x"),
)
# It comes as source, and builds without a compiler only in the environment that an adapter sets.
ONLY_IF_NAMED = ("deepspeed",)
# The first imports the second wherever it finds it, and breaks on a much newer one of the host's.
COMPANIONS = {"transformers": "kernels"}
# Old releases rot, so their dependencies are resolved as they stood a little after the release.
GRACE = timedelta(days=21)
LOCKED_PYTHON = (3, 11)


def overlay(spec: UpstreamSpec, version: Version, released: Callable[[], datetime | None]) -> Path:
    """The overlay's site-packages. `released` may use the network, so only a cold run calls it."""
    lock = spec.lock_file if _is_locked(spec, version) else None
    recipe = [
        spec.requires(version),
        spec.exclude,
        spec.with_dependencies,
        lock and lock.read_text(encoding="utf-8"),
        sys.implementation.cache_tag,
        sysconfig.get_platform(),
        spec.keep,
        COMPANIONS,
    ]
    key = hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:10]

    def build(draft: Path) -> None:
        date = None if lock else released()
        announce(f"Installing {spec.name} {version} into the cache")
        install(spec, version, draft / "site-packages", lock=lock, released=date)

    name = f"{spec.name}-{canonicalize_version(version, strip_trailing_zero=False)}-{key}"
    return cached("overlays", name, build) / "site-packages"


def _is_locked(spec: UpstreamSpec, version: Version) -> bool:
    # Another Python may have no wheels for the locked versions.
    same_python = sys.version_info[:2] == LOCKED_PYTHON
    return same_python and version == Version(spec.pin) and spec.lock_file.is_file()


def install(
    spec: UpstreamSpec,
    version: Version,
    target: Path,
    *,
    lock: Path | None = None,
    released: datetime | None = None,
) -> None:
    target.mkdir(parents=True)
    requires = spec.requires(version)
    itself = [] if spec.from_git else [f"{spec.distribution}=={version}"]
    with tempfile.TemporaryDirectory() as scratch:
        uv_install = partial(_uv_install, target, scratch, spec.environment)
        if itself and not spec.with_dependencies:
            uv_install(["--no-deps", *itself])
            itself, requires = [], [*requires, *_kept(spec, target)]
        Path(scratch, "excluded.txt").write_text("\n".join(_excluded(spec, requires)))
        options = ["--excludes", "excluded.txt"]
        if lock:
            Path(scratch, "constraints.txt").write_bytes(lock.read_bytes())
            options += ["--constraints", "constraints.txt"]
        if released:
            options += _as_of(released + GRACE, requires)
        if itself or requires:
            uv_install([*options, *itself, *requires])
        if companions := _companions(target):
            uv_install([*options, *companions])


def _kept(spec: UpstreamSpec, target: Path) -> list[str]:
    """The installed release's own requirements on the packages that the adapter keeps."""
    wanted = set(map(canonicalize_name, spec.keep))
    return [
        f"{each.name}{each.specifier}"
        for each in (_declared_by(spec.distribution, target) if wanted else ())
        if canonicalize_name(each.name) in wanted
        and (each.marker is None or each.marker.evaluate({"extra": ""}))
    ]


def _companions(target: Path) -> list[str]:
    return [
        f"{each.name}{each.specifier}"
        for name, companion in COMPANIONS.items()
        for each in _declared_by(name, target)
        if canonicalize_name(each.name) == companion
    ]


def _declared_by(distribution: str, target: Path) -> list[Requirement]:
    found = distributions(name=distribution, path=[str(target)])
    return [Requirement(line) for each in found for line in each.requires or ()]


def _excluded(spec: UpstreamSpec, requires: list[str]) -> list[str]:
    named = {canonicalize_name(Requirement(each).name) for each in requires}
    return [*NEVER_INSTALLED, *(name for name in ONLY_IF_NAMED if name not in named), *spec.exclude]


def _as_of(date: datetime, requires: list[str]) -> list[str]:
    """An exact requirement is the adapter's own choice, and holds whatever its date."""
    options = ["--exclude-newer", date.isoformat()]
    for requirement in map(Requirement, requires):
        if any(each.operator == "==" for each in requirement.specifier):
            now = datetime.now(UTC).isoformat()
            options += ["--exclude-newer-package", f"{requirement.name}={now}"]
    return options


def _uv_install(
    target: Path, scratch: str, environment: dict[str, str], arguments: list[str]
) -> None:
    # Run from an empty folder, so that no project's overrides or sources apply.
    command = [find_uv_bin(), "pip", "install", "--quiet", "--color", "never"]
    command += ["--python", sys.executable, "--target", str(target), *arguments]
    variables = os.environ | environment
    if index := configured_index():
        variables["UV_DEFAULT_INDEX"] = index
    done = subprocess.run(command, cwd=scratch, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"uv could not install it: {' '.join(done.stderr.split())[:800]}")
