"""A script's dependencies as inline metadata (PEP 723), so that `uv run` needs nothing else."""

import ast
import json
import os
import re
import sys
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import Distribution, distribution, distributions, packages_distributions
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from packaging.utils import canonicalize_name
from packaging.version import Version

from rlparity.host.documents import read_python, read_toml
from rlparity.host.errors import UsageError
from rlparity.host.upstreams.environments import Environment
from rlparity.host.upstreams.overlays import needed_by
from rlparity.host.upstreams.spec import PYTHON, UpstreamSpec
from rlparity.model.findings import Finding
from rlparity.model.requests import FileSource
from rlparity.redaction import without_credentials


@dataclass
class Needs:
    dependencies: list[str]
    python: str = f"=={PYTHON}.*"
    constraints: list[str] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)


class ScriptMetadata:
    """For the scripts of one upstream or file."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment

    def added_to(self, finding: Finding) -> Finding:
        if finding.script is None:
            return finding
        needs, listed = self._needs, [*self._needs.dependencies, *self._users_packages]
        if self._adapter != "rlparity" or re.search(
            r"^(import|from) rlparity", finding.script, re.M
        ):
            listed += self._rlparity_and_adapter
        if "rlparity.rerun_step(" in finding.script:
            listed.append("transformers")
        tool = _array("constraint-dependencies", needs.constraints)
        tool += _array("exclude-dependencies", needs.excluded)
        lines = [f'requires-python = "{needs.python}"', *_array("dependencies", listed)]
        lines += ["[tool.uv]", *tool] if tool else []
        block = "".join(f"# {line}\n" for line in ("/// script", *lines, "///"))
        return replace(finding, script=f"{finding.script}\n{block}")

    @property
    def _adapter(self) -> str:
        """Its top-level package; empty for a user's file."""
        spec = self.environment.spec
        return spec.adapter.partition(".")[0] if spec else ""

    @cached_property
    def _rlparity_and_adapter(self) -> list[str]:
        return _providing(self._adapter, "rlparity")

    @cached_property
    def _users_packages(self) -> list[str]:
        source = self.environment.source
        return _imported_by([source.path] if isinstance(source, FileSource) else source.plugins)

    @cached_property
    def _needs(self) -> Needs:
        environment, spec = self.environment, self.environment.spec
        theirs = environment.python != sys.executable
        torch = "torch" if theirs else f"torch=={Version(distribution('torch').version).public}"
        if spec is None:
            return Needs([torch])
        number = Version(".".join(map(str, environment.release.number)))
        path = [str(each) for each in environment.paths[-1:]]
        held = {canonicalize_name(each.name): each for each in distributions(path=path)}
        itself = _itself(spec, environment)
        needs = Needs([torch, "numpy", itself, *spec.requires(number)])
        if not environment.paths:
            needs.excluded = [*spec.exclude]
            return needs
        own, needs.python = _own_requirements(spec, environment, held, needs.python)
        own += spec.requires(number)
        named = {canonicalize_name(re.split(r"[^\w.-]", each.strip())[0]) for each in own}
        needs.constraints = [
            f"{name}=={held[name].version}" for name in sorted(named & held.keys())
        ]
        # What the overlay does without, such as inference engines, the script does without too.
        wanted = {canonicalize_name(r.name) for each in held.values() for r in needed_by(each)}
        hosts = [*needed_by(distribution("rlparity")), *needed_by(distribution("torch"))]
        ours = {canonicalize_name(each.name) for each in hosts}
        inside = {canonicalize_name(Path(each).parent.name) for each in spec.paths}
        needs.excluded = sorted((wanted | named) - held.keys() - ours - inside)
        return needs


def _itself(spec: UpstreamSpec, environment: Environment) -> str:
    if isinstance(environment.made_from, Path):
        return _folder(spec.distribution, environment.made_from)
    if environment.made_from:
        return f"{spec.distribution} @ git+{without_credentials(environment.made_from)}"
    version = Version(environment.release.version).public
    if spec.from_git:  # Whatever has its name on an index is someone else's.
        return f"{spec.distribution} @ git+{spec.repository}@v{version}"
    return f"{spec.distribution}=={version}"


def _own_requirements(
    spec: UpstreamSpec, environment: Environment, held: dict[Any, Distribution], python: str
) -> tuple[list[str], str]:
    """And the Pythons on which it can be installed."""
    if release := held.get(canonicalize_name(spec.distribution)):
        return [each.name for each in needed_by(release)], python
    up = [".."] * len(Path(spec.paths[0]).parts)
    manifest = environment.paths[0].joinpath(*up, "pyproject.toml")
    project = read_toml(manifest).get("project", {}) if manifest.is_file() else {}
    return project.get("dependencies", []), project.get("requires-python", python)


def _providing(*modules: str) -> list[str]:
    """The installed distributions that hold these, each from where it was installed."""
    providers = packages_distributions() if set(modules) - {"", "rlparity"} else {}
    providers = {**providers, "rlparity": ["rlparity"]}
    names = (name for module in modules for name in providers.get(module, [])[:1])
    return list(filter(None, map(_as_installed, names)))


def _as_installed(name: str) -> str | None:
    found = distribution(name)
    origin = json.loads(found.read_text("direct_url.json") or "{}")
    if not (url := origin.get("url")):
        # rlparity is on no index, where its name may be a stranger's.
        return None if name == "rlparity" else f"{name}=={found.version.partition('+')[0]}"
    if commit := origin.get("vcs_info", {}).get("commit_id"):
        return f"{name} @ git+{url}@{commit}"
    is_local = url.startswith("file:")
    return _folder(name, Path(unquote(urlsplit(url).path))) if is_local else f"{name} @ {url}"


def _folder(name: str, path: Path) -> str:
    """uv puts the working directory in the place of PROJECT_ROOT."""
    return f"{name} @ file:///${{PROJECT_ROOT}}/{quote(os.path.relpath(path))}"


def _imported_by(files: list[str]) -> list[str]:
    """The distributions that the user's files import, and the project's modules that they do."""
    waiting, seen, names = [Path(each) for each in files if each.endswith(".py")], set(), set()
    while waiting:
        if (file := waiting.pop()) in seen:
            continue
        seen.add(file)
        for module in _imports(file):
            places = (Path(base, *module.split(".")) for base in (file.parent, "."))
            own = [p for each in places for p in (each.with_suffix(".py"), each / "__init__.py")]
            own = [path for path in own if path.is_file()]
            waiting += own
            names |= set() if own else {module.partition(".")[0]}
    return _providing(*sorted(names - {"torch", "rlparity", *sys.stdlib_module_names}))


def _imports(file: Path) -> list[str]:
    with suppress(UsageError):
        nodes = list(ast.walk(read_python(file)))
        plain = [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
        return [*plain, *(n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module)]
    return []


def _array(key: str, items: Iterable[str]) -> list[str]:
    # No line may break inside an item.
    joined = " ".join(json.dumps(each).replace(" ", "\0") + "," for each in dict.fromkeys(items))
    text = f"{key} = [{joined.removesuffix(',')}]"
    lines = textwrap.wrap(
        text, 96, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return [line.replace("\0", " ") for line in lines] if joined else []
