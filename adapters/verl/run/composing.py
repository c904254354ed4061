"""A launch through Hydra, with the config files of verl and of the recipe."""

import ast
import contextlib
import io
import re
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

from rlparity.configs import Launch, Refused, as_the_framework, clean_copy

PACKAGE, PRIMARY = "verl.trainer.config", "ppo_trainer"


def shipped(name: str = PRIMARY, overrides: tuple[str, ...] = ()) -> Any:
    return _composed(Path(str(files(PACKAGE))), name, list(overrides))


def config_of(launch: Launch) -> tuple[Any, list[str]]:
    """The run's config, and the keys that its command line sets."""
    from hydra._internal.utils import get_args_parser

    with contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            asked = get_args_parser().parse_args(launch.arguments)
        except SystemExit:
            raise Refused(said.getvalue().rpartition("error: ")[2]) from None
    if asked.multirun:
        raise Refused("--multirun starts several trainings. Name one")
    overrides = [*launch.overrides, *asked.overrides]
    keys = [each.lstrip("+~").partition("=")[0] for each in overrides]
    with as_the_framework():
        if launch.entry is None:
            return _over_the_defaults(launch, overrides), keys
        folder, name = _primary_of(launch)
        if folder is None:
            overrides = [_forced(each) for each in overrides]
        if asked.config_path:
            beside = _source_of(launch)
            folder = _folder(asked.config_path, beside.parent if beside else Path(), launch)
        more = [Path(asked.config_dir).absolute()] if asked.config_dir else []
        folder = folder or Path(str(files(PACKAGE)))
        return _with_search_path(folder, asked.config_name or name, overrides, launch, more), keys


def is_validated(launch: Launch) -> bool:
    """Another entry point need not call verl's validator, and may allow what that refuses."""
    if launch.entry is None or launch.entry.endswith("verl.trainer.main_ppo"):
        return True
    source = _source_of(launch)
    return source is not None and b"validate_config(" in source.read_bytes()


def _source_of(launch: Launch) -> Path | None:
    if launch.is_recipe:
        return Path(launch.source) if launch.source else None
    inside = re.sub(r"^.*?\bverl\.(?!verl\.)", "", str(launch.entry)).replace(".", "/")
    # A wheel lacks some of the experimental trainers, which are then run from a checkout.
    homes = [Path(str(files("verl"))), *(Path(root, "verl") for root in launch.roots)]
    if not (path := next(filter(Path.is_file, (home / f"{inside}.py" for home in homes)), None)):
        raise Refused(f"this release has no module {launch.entry}")
    return path


def _primary_of(launch: Launch) -> tuple[Path | None, str]:
    """By the entry point's `@hydra.main`, which is only read. With no source, no folder."""
    source = _source_of(launch)
    nodes = ast.walk(ast.parse(source.read_bytes())) if source else ()
    for node in (each for each in nodes if isinstance(each, ast.Call)):
        if source and ast.unparse(node.func) == "hydra.main":
            given = {
                k.arg: k.value.value for k in node.keywords if isinstance(k.value, ast.Constant)
            }
            path, name = given.get("config_path"), given.get("config_name")
            if isinstance(path, str):
                return _folder(path, source.parent, launch), str(name or PRIMARY)
    return None, PRIMARY


def _folder(path: str, beside: Path, launch: Launch) -> Path:
    """A project's package is found among its files, since importing it would run its code."""
    inside = path.removeprefix("file://")
    if path.startswith("pkg://"):
        inside = path.removeprefix("pkg://").replace(".", "/")
    roots = [beside, *map(Path, launch.roots)] if "://" in path else [beside]
    if inside.startswith("verl/"):  # The release under test, and not a checkout that lies here.
        roots = [Path(str(files("verl"))).parent]
    found = ((root / inside).absolute() for root in roots)
    return next((each for each in found if each.is_dir()), (beside / inside).absolute())


def _with_search_path(
    folder: Path, name: str, overrides: list[str], launch: Launch, more: list[Path]
) -> Any:
    from omegaconf import OmegaConf

    named = [each / f"{name.removesuffix('.yaml')}.yaml" for each in (folder, *more)]
    file = next(filter(Path.is_file, named), None)
    own = OmegaConf.select(OmegaConf.load(file), "hydra.searchpath") if file else None
    paths = [*more, *(_folder(each, Path(), launch) for each in own or ()), files(PACKAGE)]
    search = ",".join(f"'file://{each}'" for each in paths)
    return _composed(folder, name, [*overrides, f"hydra.searchpath=[{search}]"])


def _composed(folder: Path, name: str, overrides: list[str]) -> Any:
    from hydra import compose, initialize_config_dir
    from hydra.errors import MissingConfigException

    with initialize_config_dir(str(folder), version_base=None):
        try:
            return compose(name, overrides)
        except MissingConfigException as error:
            raise Refused(str(error).partition("Config search path:")[0]) from None


def _over_the_defaults(launch: Launch, overrides: list[str]) -> Any:
    """A file or a profile may have only the keys that it changes, and keys of its own."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from omegaconf import OmegaConf, open_dict

    parsed = OverridesParser.create().parse_overrides(overrides)
    by_value = [(a, b) for a, b in zip(overrides, parsed, strict=True) if not b.is_delete()]
    groups = [text for text, each in by_value if (files(PACKAGE) / each.key_or_group).is_dir()]
    whole, own = shipped(overrides=tuple(groups)), _file_alone(launch)
    for each in (each for each in parsed if each.is_delete()):
        section, _, name = each.key_or_group.rpartition(".")
        OmegaConf.select(own, section, default={}).pop(name, None)
    with open_dict(whole):
        whole.merge_with(own)
    folder = Path(tempfile.mkdtemp(prefix="copy-"))
    OmegaConf.save(whole, folder / "run.yaml")
    rest = [_forced(text) if text[0] == "+" else text for text, _ in by_value if text not in groups]
    return _composed(folder, "run", rest)


def _file_alone(launch: Launch) -> Any:
    from hydra.errors import ConfigCompositionException
    from omegaconf import DictConfig, OmegaConf

    if launch.config is None:
        return OmegaConf.create()
    file = Path(launch.config)
    copy = clean_copy(file, f"{file.stem}.yaml")
    if not isinstance(alone := OmegaConf.load(copy), DictConfig):
        raise Refused("expected a YAML mapping of keys to values")
    if "defaults" not in alone and not alone.keys() & shipped().keys():
        raise Refused(f"it has none of the keys of a training config: {', '.join(shipped())}")
    try:
        found = _with_search_path(copy.parent, file.stem, [], launch, [file.parent])
    except ConfigCompositionException:
        # It may fill a group that verl's own file fills too, without the word `override`.
        (copy.parent / f"{PRIMARY}.yaml").touch()
        found = _with_search_path(copy.parent, file.stem, [], launch, [file.parent])
    OmegaConf.set_struct(found, False)
    return found


def _forced(override: str) -> str:
    """Whether or not the key is there. A group's name has no dot."""
    key = override.partition("=")[0]
    return (
        f"++{override.lstrip('+')}" if "." in key and key[0] != "~" and "@" not in key else override
    )
