"""Overlays: an upstream's packages in a cached folder, to go in front of the host's torch."""

import hashlib
import json
import re
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import Version

from rlparity.host.errors import Unavailable
from rlparity.host.progress import announce
from rlparity.host.upstreams.cache_folder import cache_root, cached
from rlparity.host.upstreams.spec import PYTHON, UpstreamSpec
from rlparity.host.upstreams.uv import run_uv

NEVER_INSTALLED = (
    *("torch", "torchvision", "torchaudio", "xformers", "flash-attn", "flashinfer-python"),
    *("vllm", "sglang", "bitsandbytes", "cupy-cuda12x"),
)
# These work without a compiler and a GPU only in the environment that an adapter sets.
ONLY_IF_NAMED = ("deepspeed", "triton")
# The first imports the second wherever it finds it, and breaks on a much newer one of the host's.
COMPANIONS = {"transformers": "kernels"}
# Old releases rot, so their dependencies are resolved as they stood a little after the release.
GRACE = timedelta(days=21)


def _entry_name(spec: UpstreamSpec, version: Version) -> str:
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
    return f"{spec.name}-{canonicalize_version(version, strip_trailing_zero=False)}-{key}"


def is_cached(spec: UpstreamSpec, version: Version) -> bool:
    return (cache_root() / "overlays" / _entry_name(spec, version)).is_dir()


def overlay(spec: UpstreamSpec, version: Version, released: Callable[[], datetime | None]) -> Path:
    """The overlay's site-packages. `released` may use the network, so only a cold run calls it."""
    lock = spec.lock_file if _is_locked(spec, version) else None

    def build(draft: Path) -> None:
        date = None if lock else released()
        announce(f"Installing {spec.name} {version} into the cache")
        if version == Version(spec.pin) and not lock and any(spec.folder.glob("*.lock")):
            announce(f"It has no lock for Python {PYTHON}, so its dependencies are resolved afresh")
        install(spec, version, draft / "site-packages", lock=lock, released=date)

    return cached("overlays", _entry_name(spec, version), build) / "site-packages"


def _is_locked(spec: UpstreamSpec, version: Version) -> bool:
    return version == Version(spec.pin) and spec.lock_file.is_file()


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
    uv_install = partial(_uv_install, spec, target)
    if itself and not spec.with_dependencies:
        uv_install({}, ["--no-deps", *itself])
        itself, requires = [], [*requires, *_kept(spec, target)]
    files = {"excluded.txt": "\n".join(_excluded(spec, requires))}
    options = ["--excludes", "excluded.txt"]
    if lock:
        files["constraints.txt"] = lock.read_text(encoding="utf-8")
        options += ["--constraints", "constraints.txt"]
    if released:
        options += _as_of(released + GRACE, requires)
    if itself or requires:
        uv_install(files, [*options, *itself, *requires])
    if companions := _companions(target):
        uv_install(files, [*options, *companions])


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
    spec: UpstreamSpec, target: Path, files: dict[str, str], arguments: list[str]
) -> None:
    command = ["pip", "install", "--python", sys.executable, "--target", str(target), *arguments]
    try:
        run_uv(command, files, spec.environment)
    except Unavailable as error:
        if re.search(r"current Python version|matching Python|requires Python", str(error)):
            raise Unavailable(
                f"it cannot be installed on Python {PYTHON}; run rlparity on another. {error}"
            ) from None
        raise Unavailable(f"uv could not install it: {error}") from None


def torch_conflict(packages: Path, torch: str) -> str | None:
    """An overlay holds no torch, so uv never sees whether the host's is new enough."""
    floors = [
        (Version(bound.version), f"{each.name} {each.version}")
        for each in distributions(path=[str(packages)])
        for wanted in needed_by(each, "torch")
        for bound in wanted.specifier
        if wanted.name == "torch" and bound.operator in (">=", ">", "~=")
    ]
    floor, whose = max(floors, default=(Version("0"), ""))
    if Version(Version(torch).base_version) >= floor:
        return None
    return f"{whose} needs torch {floor.base_version} or later, and this Python has {torch}"


def needed_by(distribution: Distribution, start: str = "") -> list[Requirement]:
    """Its requirements here, without extras. With `start`, those whose text begins so."""
    found = []
    for line in (each for each in distribution.requires or () if each.startswith(start)):
        with suppress(InvalidRequirement):
            found.append(Requirement(line))
    return [each for each in found if not each.marker or each.marker.evaluate({"extra": ""})]
