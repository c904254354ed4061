"""A launch through prime-rl's own command line, without its environments' packages."""

import contextlib
import io
import os
import sys
import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from unittest import mock

from rlparity.adapters.prime_rl.step.absent import absent_packages
from rlparity.adapters.prime_rl.step.eras import ERAS
from rlparity.api import Release
from rlparity.configs import Launch, Refused, as_flags, as_the_framework, clean_copy

PARTS, SFT = ("trainer", "orchestrator"), "sft"


def parse(release: Release, launch: Launch) -> dict[str, Any]:
    """The configs of those parts that the launch has."""
    words = [*(["@", launch.config] if launch.config else []), *launch.arguments]
    words = list(_with_clean_files([*words, *as_flags(launch.overrides)]))
    era, part = release.pick(ERAS), _only_part(launch)
    if part == SFT:
        if not era.has_sft_step:
            raise Refused("it runs the SFT trainer, which has no target before v0.8.0")
        return {SFT: _parsed(release, resolve_name("prime_rl.configs.sft:SFTConfig"), words)}
    by_part = {
        "trainer": era.trainer_configs,
        "orchestrator": f"{era.orchestrator_configs}:OrchestratorConfig",
        None: "prime_rl.configs.rl:RLConfig" if release.at_least(0, 5) else "prime_rl.rl:RLConfig",
    }
    if launch.partial and part is None:
        empty = clean_copy(os.devnull, "parts.toml")
        empty.write_text("".join(f"[{each}]\n" for each in PARTS))
        words = ["@", str(empty), *words]
    with contextlib.nullcontext() if release.at_least(0, 5) else absent_packages():
        config = _parsed(release, resolve_name(by_part[part]), words)
    if part is None:
        return {each: getattr(config, each) for each in PARTS} | {"whole": config}
    return {each: config if each == part else resolve_name(by_part[each])() for each in PARTS}


def _only_part(launch: Launch) -> str | None:
    """A file may be the whole run's, or the trainer's or the orchestrator's own."""
    if launch.entry is not None:
        if launch.entry.endswith(("sft", "sft.train")):
            return SFT
        return "trainer" if launch.entry.endswith(("trainer", "train")) else None
    with as_the_framework():
        text = clean_copy(launch.config, "any").read_text("utf-8") if launch.config else ""
        keys = {
            *tomllib.loads(text),
            *(each.lstrip("+").partition(".")[0] for each in launch.overrides),
        }
    if not keys or keys & {*PARTS, "inference", "deployment"}:
        return None
    return "orchestrator" if keys & {"algo", "advantage", "env", "train", "sampling"} else "trainer"


def _with_clean_files(words: list[str]) -> Iterator[str]:
    for before, word in zip(["", *words], words, strict=False):
        name = word.removeprefix("@")
        if name and (before == "@" or word != name):
            word = "@" * (word != name) + str(_cleaned(Path(name)))
        yield word


def _cleaned(file: Path) -> Path:
    """A renderer's options differ between releases of its package, and bear on no loss."""
    import tomli_w

    copy = clean_copy(file, file.stem + file.suffix.lower())
    if copy.suffix == ".toml":
        with as_the_framework():
            tables = tomllib.loads(copy.read_text(encoding="utf-8"))
        renderer = tables.get("orchestrator", tables).get("renderer")
        for key in renderer.keys() - {"name"} if isinstance(renderer, dict) else ():
            del renderer[key]
        copy.write_text(tomli_w.dumps(tables), encoding="utf-8")
    return copy


def _parsed(release: Release, config: Any, words: list[str]) -> Any:
    with (
        as_the_framework(),
        _environments_by_name(release),
        contextlib.redirect_stderr(io.StringIO()) as said,
    ):
        try:
            if release.at_least(0, 5):
                return import_module("prime_rl.utils.config").cli(config, args=words)
            with mock.patch.object(sys, "argv", ["rl", *words]):
                return import_module("prime_rl.utils.pydantic_config").parse_argv(config)
        except SystemExit:
            raise Refused(said.getvalue().rpartition("error: ")[2]) from None


@contextlib.contextmanager
def _environments_by_name(release: Release) -> Iterator[None]:
    """Validating one would import its package, or install it from a hub. None bears on the loss."""
    with contextlib.ExitStack() as stack:
        if release.at_least(0, 7):
            home = (
                "verifiers.v1.utils.loaders" if release.at_least(0, 8) else "verifiers.v1.loaders"
            )
            loaders = import_module(home)
            by_name: dict[str, Any] = {
                "narrow_plugin_field": _only_its_id,
                "default_harness_id": lambda _: "bash",
            }
            stack.enter_context(mock.patch.multiple(loaders, ensure_installed=str, **by_name))
        if release.at_least(0, 8):
            of_any = partial(_of_any_kind, loaders.resolve_env_config)
            stack.enter_context(mock.patch.object(loaders, "resolve_env_config", of_any))
            stack.callback(loaders.skip_plugin_install.reset, loaders.skip_plugin_install.set(True))
            hierarchical = resolve_name("prime_rl.configs.algorithm:HierarchicalGRPOAlgoConfig")
            stack.enter_context(mock.patch.object(hierarchical, "validate_env"))
        yield


def _only_its_id(data: dict[str, Any], field: str, _: Any, default_id: str | None = None) -> None:
    given = data.get(field) or {}
    if name := (given.get("id") if isinstance(given, dict) else given.id) or default_id:
        data[field] = {"id": name}


def _of_any_kind(resolve: Callable[[Any], Any], given: Any) -> Any:
    """Its other keys belong to the environment's own class."""
    is_a_table = isinstance(given, dict)
    return resolve(
        {"taskset": given.get("taskset") or {"id": given.get("id")}} if is_a_table else given
    )
