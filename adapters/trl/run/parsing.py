"""A launch through TRL's own argument parser, on a machine with no GPU."""

import ast
import contextlib
import io
from dataclasses import MISSING, dataclass, fields
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

from rlparity.adapters.trl.drivers.configs import (
    class_of,
    snake_case,
    trainers_offered,
    why_not_imported,
)
from rlparity.configs import Launch, Refused, as_flags, as_the_framework, clean_copy

_NAMES = (
    *("GRPO", "RLOO", "GMPO", "DPO", "SFT", "KTO", "Reward", "CPO", "ORPO", "OnlineDPO"),
    *("GKD", "Distillation", "ServerDistillation"),
)
_RAREST = {snake_case(name): name for name in ("GOLD", "IWOPD", "SDFT", "SDPO")}
_USUAL = {snake_case(name): name for name in _NAMES}
TRAINERS = _USUAL | _RAREST
"""Those that have a step."""
RARER_THAN = {
    "gmpo": {"grpo"},
    "rloo": {"grpo"},
    "gkd": {"sft"},
    "online_dpo": _USUAL.keys() - {"online_dpo", "server_distillation"},
    "server_distillation": _USUAL.keys() - {"server_distillation"},
    **{name: set(_USUAL) for name in _RAREST},
}
OF_THE_MACHINE: dict[str, Any] = {
    "use_cpu": True,
    "tf32": None,
    "deepspeed": None,
    "fsdp": None,
    "bf16": False,
}
OF_THE_MACHINE |= {"fp16": False, "ddp_backend": None, "report_to": "none", "torch_compile": False}
"""The config would look for a GPU, or start a backend, as it is built."""


@dataclass(frozen=True)
class Parsed:
    trainer: str
    """As in `trl grpo`."""
    written: dict[str, Any]
    """Every argument, before the config has completed it."""
    given: set[str]
    unknown: dict[str, str]
    """The flags and keys that the parser left over."""


def parse(launch: Launch) -> Parsed:
    import yaml

    words = [*launch.arguments[launch.entry == "trl" :], *as_flags(launch.overrides)]
    words = [part for w in words for part in (w.split("=", 1) if w[:9] == "--config=" else [w])]
    file = launch.config
    if "--config" in words[:-1]:
        at = words.index("--config")
        file, words = words[at + 1], words[:at] + words[at + 2 :]
    copy = clean_copy(file, Path(file).name) if file else None
    with as_the_framework():
        recipe = yaml.safe_load(copy.read_text(encoding="utf-8")) if copy else {}
    if not isinstance(recipe, dict):
        raise Refused(f"{file}: expected a YAML mapping of keys to values")
    trainer = _trainer(launch, recipe)
    parser = _parser(trainer)
    with as_the_framework(), contextlib.redirect_stderr(io.StringIO()) as said:
        left = parser.set_defaults_with_config(**{k: v for k, v in recipe.items() if k != "env"})
        try:
            namespace, others = parser.parse_known_args(words)
        except SystemExit:
            raise Refused(said.getvalue().rpartition("error: ")[2]) from None
    named = {each[2:].partition("=")[0].replace("-", "_") for each in words if each[:2] == "--"}
    named |= {each.removeprefix("no_") for each in named}
    if launch.entry and not launch.is_recipe:
        _require_known(launch, others, left)
    written = vars(namespace)
    return Parsed(trainer, written, (named | set(recipe)) & set(written), _pairs([*left, *others]))


def _parser(trainer: str) -> Any:
    """That of its script, or else what TRL's examples build."""
    import trl

    if find_spec(f"trl.scripts.{trainer}"):
        return import_module(f"trl.scripts.{trainer}").make_parser()
    return trl.TrlParser(
        (trl.ScriptArguments, class_of(TRAINERS[trainer], "Config"), trl.ModelConfig)
    )


def _pairs(words: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        key, equals, value = word.partition("=")
        found |= (
            {key[2:].replace("-", "_"): value if equals else following} if key[:2] == "--" else {}
        )
    return found


def _require_known(launch: Launch, on_the_line: list[str], in_the_file: list[str]) -> None:
    """`trl` hands what it does not know to its launcher. Its script ignores a file's other keys."""
    from accelerate.commands.launch import launch_command_parser
    from torch.distributed.run import get_args_parser

    known = {"accelerate_config"}
    if launch.entry == "trl":
        parsers = launch_command_parser(), get_args_parser()
        known |= {action.dest for parser in parsers for action in parser._actions}
    unknown = _pairs([*on_the_line, *in_the_file * (launch.entry == "trl")]).keys() - known
    if unknown:
        raise Refused(
            f"unrecognized arguments: {', '.join(f'--{each}' for each in sorted(unknown))}"
        )


def _trainer(launch: Launch, recipe: dict[str, Any]) -> str:
    if launch.entry is None:
        name = _trainer_of_a_file(launch, recipe)
    elif not launch.is_recipe:
        name = launch.arguments[0] if launch.entry == "trl" else launch.entry.rpartition(".")[2]
    else:
        name = _trainer_of_a_script(launch)
    if name not in TRAINERS:
        raise Refused(f"it runs the {name} trainer, which has no target")
    return name


def _trainer_of_a_file(launch: Launch, recipe: dict[str, Any]) -> str:
    """By the keys that only some configs have, and else by the words of its path."""
    offered = trainers_offered()
    names = {name: each for name, each in TRAINERS.items() if f"{each}Trainer" in offered}
    names = {k: each for k, each in names.items() if k in _USUAL or not why_not_imported(each)}
    keys = {*recipe, *(each.partition("=")[0] for each in launch.overrides)}
    words = str(launch.config).lower().replace("_", "/").replace(".", "/").split("/")

    def fit(name: str) -> tuple[int, bool]:
        known = {each.name for each in fields(class_of(names[name], "Config"))}
        return len(keys & known), name in words

    best = max(map(fit, names))
    alike = [name for name in names if fit(name) == best]
    # A subclass takes its parent's keys, and RLOO most of GRPO's.
    alike = [name for name in alike if RARER_THAN.get(name, set()).isdisjoint(alike)]
    if alike[1:]:
        raise Refused(
            f"its keys fit the {', '.join(alike)} trainers alike. "
            f"Give the command, as in `-- trl {alike[0]} --config FILE`"
        )
    return alike[0]


def _trainer_of_a_script(launch: Launch) -> str:
    """The config class that it hands to a parser. The script is read, and not run."""
    if launch.source is None:
        raise Refused(
            f"{launch.entry} is not here, so its trainer is not known. Give its YAML file"
        )
    with as_the_framework():
        tree = ast.parse(Path(launch.source).read_bytes())
    calls = [each for each in ast.walk(tree) if isinstance(each, ast.Call)]
    parsers = [each for each in calls if ast.unparse(each.func).endswith("Parser")]
    named = {ast.unparse(node) for each in parsers for node in ast.walk(each)}
    built = [ast.unparse(each.func).rpartition(".")[2] for each in calls]
    trainer = next((each.removesuffix("Trainer") for each in built if each.endswith("Trainer")), "")
    # A team's own class is taken for the one that its name ends with.
    bases = [each for each in trainers_offered() if f"{trainer}Trainer".endswith(each)]
    known = snake_case(max(bases, key=len, default=trainer).removesuffix("Trainer"))
    if known in TRAINERS and not any(each.endswith(f"{TRAINERS[known]}Config") for each in named):
        raise Refused(
            f"{launch.entry} builds its config in Python, which is not run. "
            "Write its settings into a YAML file, and give that"
        )
    return known


def completed(parsed: Parsed, processes: list[int]) -> Any:
    """The config, on the first number of processes that it accepts."""
    config = class_of(TRAINERS[parsed.trainer], "Config")
    own = {each.name for each in fields(config) if each.init}
    given = {k: v for k, v in (parsed.written | OF_THE_MACHINE).items() if k in own}
    given["fsdp"] = next(each.default for each in fields(config) if each.name == "fsdp")
    refusals = []
    for count in processes:
        try:
            with as_the_framework(), mock.patch.object(config, "world_size", count):
                return config(**given)
        except Refused as refusal:
            refusals.append(refusal)
    raise refusals[0]


def defaults_of(config: Any) -> dict[str, Any]:
    made = {e.name: e.default_factory() for e in fields(config) if e.default_factory is not MISSING}
    return made | {
        each.name: each.default for each in fields(config) if each.default is not MISSING
    }
