"""Importing OpenRLHF without its GPU stack, and getting settings from its own command line."""

import ast
import contextlib
import importlib
import inspect
import io
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

ABSENT = [
    "aiohttp",
    "datasets",
    "deepspeed",
    "flash_attn",
    "peft",
    "PIL",
    "pylatexenc",
    "ray",
    "torchdata",
    "transformers",
    "vllm",
]
PLACEHOLDERS = "DeepSpeed, Ray, vLLM and Transformers: placeholders that raise if a loss uses them"

# Before 0.10.2 the flags had no sections. Those not listed only lacked the section's name.
FLAT_NAMES = {
    "actor.entropy_coef": "entropy_loss_coef",
    "actor.gradient_checkpointing_enable": "gradient_checkpointing",
    "actor.gradient_checkpointing_reentrant": "gradient_checkpointing_use_reentrant",
    "actor.model_name_or_path": "pretrain",
    "actor.num_gpus_per_node": "actor_num_gpus_per_node",
    "algo.advantage.estimator": "advantage_estimator",
    "algo.advantage.is_correction_enable": "enable_vllm_is_correction",
    "algo.advantage.is_correction_threshold": "vllm_is_truncated_threshold",
    "algo.advantage.is_correction_type": "vllm_is_correction_type",
    "algo.advantage.no_std_norm": "no_advantage_std_norm",
    "algo.kl.estimator": "kl_estimator",
    "algo.kl.horizon": "kl_horizon",
    "algo.kl.init_coef": "init_kl_coef",
    "algo.kl.target": "kl_target",
    "algo.kl.use_loss": "use_kl_loss",
    "ckpt.output_dir": "save_path",
    "critic.model_name_or_path": "critic_pretrain",
    "ds.lora.alpha": "lora_alpha",
    "ds.lora.rank": "lora_rank",
    "model.gradient_checkpointing_enable": "gradient_checkpointing",
    "model.ipo_enable": "ipo",
    "model.loss_type": "loss",
    "model.margin_loss_enable": "margin_loss",
    "model.model_name_or_path": "pretrain",
    "model.pretrain_mode_enable": "pretrain_mode",
    "reward.clip_range": "reward_clip_range",
    "reward.remote_url": "remote_rm_url",
    "rollout.batch_size": "rollout_batch_size",
    "rollout.micro_batch_size": "micro_rollout_batch_size",
    "train.batch_size": "train_batch_size",
    "train.dynamic_batch_enable": "use_dynamic_batch",
    "train.max_tokens_per_gpu": "train_max_tokens_per_gpu",
    "train.micro_batch_size": "micro_train_batch_size",
    "vllm.num_engines": "vllm_num_engines",
    "vllm.sync_backend": "vllm_sync_backend",
}


class Placeholder(ModuleType):
    """Serves as a module, a base class or a decorator during an import, and raises after it."""

    importing = False
    __path__ = ()  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        return "0" if name == "__version__" else Placeholder(f"{self.__name__}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not Placeholder.importing:
            raise RuntimeError(f"{self.__name__} is a placeholder and cannot be used")
        return args[0] if args and callable(args[0]) else self

    def __mro_entries__(self, bases: Any) -> tuple[()]:
        return ()


@dataclass(frozen=True)
class PlaceholderImporter:
    absent: Sequence[str]

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.partition(".")[0] in self.absent else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return Placeholder(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


@cache
def load(name: str) -> Any:
    """The real module `openrlhf.<name>`."""
    return load_without(ABSENT, name)


def load_without(absent: Sequence[str], name: str) -> Any:
    """No placeholder stays importable afterwards."""
    with (
        mock.patch.object(sys, "meta_path", [PlaceholderImporter(absent), *sys.meta_path]),
        mock.patch.object(Placeholder, "importing", True),
    ):
        try:
            return importlib.import_module(f"openrlhf.{name}")
        finally:
            for key in [key for key, module in sys.modules.items() if type(module) is Placeholder]:
                del sys.modules[key]


@lru_cache(maxsize=512)
def run_command_line(script: str, argv: tuple[str, ...]) -> dict[str, Any]:
    """Runs a training script's `__main__` block, which parses and validates, short of training."""
    module = load(f"cli.{script}")
    names = {**vars(module), "train": lambda args: None}
    with mock.patch.object(sys, "argv", [script, *argv]), contextlib.redirect_stdout(io.StringIO()):
        exec(main_block(module), names)
    return names


@cache
def main_block(module: ModuleType) -> Any:
    block: Any = ast.parse(inspect.getsource(module)).body[-1]
    return compile(ast.Module(block.body, []), inspect.getfile(module), "exec")


def flag(name: str, flat: bool) -> str:
    return FLAT_NAMES.get(name, name.rpartition(".")[2]) if flat else name


def arguments(script: str, settings: Mapping[str, Any], flat: bool) -> Any:
    """What the script would hand to its trainer. A pair of numbers is written "low high"."""
    if script == "train_ppo_ray":
        settings = {"critic.model_name_or_path": "unused", **settings}
    argv = []
    for name, value in settings.items():
        if value is not None and value is not False:
            argv += [f"--{flag(name, flat)}", *([] if value is True else str(value).split())]
    return _with_own_sections(run_command_line(script, tuple(argv))["args"])


def _with_own_sections(args: Any) -> Any:
    """A copy, since trainers assign to their settings. `deepcopy` costs more than the loss."""
    if not isinstance(args, Namespace | SimpleNamespace):
        return args
    return type(args)(**{name: _with_own_sections(value) for name, value in vars(args).items()})
