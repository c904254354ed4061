"""One step of the SFT trainer, from a Parquet file's rows to the optimiser."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from rlparity.adapters import data_rows
from rlparity.adapters.hardware import parameters, verl_engine, verl_workers
from rlparity.adapters.hardware.sharding import nothing
from rlparity.adapters.hardware.verl_sizes import SEQUENCE_PARALLEL, sizes_of
from rlparity.adapters.hardware.verl_workers import LORA, NO_CLIPPING, Workers
from rlparity.adapters.logged import logged
from rlparity.adapters.verl.step.config import adapters_of
from rlparity.api import Declined, Job, Settings, Update
from rlparity.configs import tiny_checkpoint

MULTI_TURN, TRUNCATION = "multiturn.enable", "truncation"


@dataclass(frozen=True)
class Supervised:
    module: str
    trainer: str
    config: str
    keys: Mapping[str, str]
    """Where each setting stands in its config."""
    has_engine: bool


ON_AN_ENGINE = Supervised(
    "verl.trainer.sft_trainer",
    "SFTTrainer",
    "sft_trainer_engine",
    {
        "strategy": "engine.strategy",
        "use_remove_padding": "model.use_remove_padding",
        "use_dynamic_bsz": "data.use_dynamic_bsz",
        "enable_gradient_checkpointing": "model.enable_gradient_checkpointing",
        "use_fused_kernels": "model.use_fused_kernels",
        SEQUENCE_PARALLEL: f"engine.{SEQUENCE_PARALLEL}",
        LORA: f"model.{LORA}",
        TRUNCATION: f"data.{TRUNCATION}",
    },
    has_engine=True,
)
_LEGACY = Supervised(
    "verl.trainer.fsdp_sft_trainer",
    "FSDPSFTTrainer",
    "sft_trainer",
    {
        "strategy": "model.strategy",
        "use_remove_padding": "use_remove_padding",
        "enable_gradient_checkpointing": "model.enable_gradient_checkpointing",
        SEQUENCE_PARALLEL: SEQUENCE_PARALLEL,
        MULTI_TURN: f"data.{MULTI_TURN}",
        "balance_dp_token": "data.balance_dp_token",
        LORA: f"model.{LORA}",
        TRUNCATION: f"data.{TRUNCATION}",
    },
    has_engine=False,
)
TRAINERS: dict[tuple[int, ...], Supervised] = {(0, 5): _LEGACY, (0, 7): ON_AN_ENGINE}


@cache
def _pickled_defaults(name: str) -> bytes:
    from hydra import compose, initialize_config_module

    with initialize_config_module("verl.trainer.config", version_base=None):
        return pickle.dumps(compose(name))


def defaults(era: Supervised) -> dict[str, Any]:
    from omegaconf import OmegaConf

    config = pickle.loads(_pickled_defaults(era.config))
    return {name: OmegaConf.select(config, key) for name, key in era.keys.items()}


def prepare(era: Supervised) -> None:
    verl_workers.install(era.module)
    main = import_module(era.module)
    _pickled_defaults(era.config)
    vars(main).update(
        tqdm=lambda items, **_: items,
        print=nothing,
        StatefulDataLoader=partial(_in_this_process, main.StatefulDataLoader),
        destroy_global_process_group=nothing,
        initialize_global_process_group=_as_it_is_joined,
    )
    vars(import_module("verl.utils.distributed")).update(initialize_global_process_group=nothing)
    trainer = getattr(main, era.trainer)
    if era.has_engine:
        main.CheckpointHandler.save_checkpoint = nothing
    else:
        verl_engine.give_padding_helpers(main)
        trainer.save_checkpoint, trainer.validation_step = nothing, lambda *_: torch.zeros(())


def _in_this_process(loader: Callable[..., Any], **given: Any) -> Any:
    return loader(**given | {"num_workers": 0, "pin_memory": False})


def _as_it_is_joined() -> tuple[int, int, int]:
    rank = torch.distributed.get_rank()
    return rank, rank, torch.distributed.get_world_size()


def take_step(era: Supervised, job: Job, own: Settings) -> Update:
    settings = {"use_dynamic_bsz": False, **own}
    settings[SEQUENCE_PARALLEL] = min(own[SEQUENCE_PARALLEL], job.ranks)
    main, gradients = import_module(era.module), dict[str, torch.Tensor]()
    trainer = getattr(main, era.trainer)
    theirs = trainer.fit

    def fit(self: Any) -> None:
        owner = self.engine if era.has_engine else self
        module = owner.module if era.has_engine else owner.fsdp_model
        parameters.load(job, module, "policy")
        with verl_engine.gradients_reaching(owner.optimizer, module) as found:
            theirs(self)
        gradients.update(found)

    is_cut = settings[TRUNCATION] != "error"
    written = data_rows.overlong(job, settings[TRUNCATION]) if is_cut else job
    with (
        _data_file(written, era.has_engine or settings[MULTI_TURN]) as file,
        Workers(job, settings, "actor").running(),
        mock.patch.object(trainer, "fit", fit),
        mock.patch.object(main, "Tracking", return_value=(tracker := mock.Mock())),
    ):
        main.run_sft(_config(era, job, settings, file))
    given = (each.kwargs["data"] for each in tracker.log.call_args_list)
    return Update(gradients, metrics=logged(next(given, {})))


@contextmanager
def _data_file(job: Job, in_turns: bool) -> Iterator[Path]:
    import pandas

    if not in_turns and len(job.rollouts) == 1:
        raise Declined("the file would have one row, which no data set has")
    rows = map(data_rows.conversation if in_turns else data_rows.completed, job.rollouts)
    with tempfile.TemporaryDirectory() as folder:
        pandas.DataFrame(list(rows)).to_parquet(file := Path(folder, "rows.parquet"))
        yield file


def _config(era: Supervised, job: Job, settings: Settings, file: Path) -> Any:
    from omegaconf import OmegaConf

    sizes, model = sizes_of(job, settings), tiny_checkpoint(job.tied)
    paths = {
        "data.train_files": str(file),
        "data.train_batch_size": sizes.rows,
        "data.micro_batch_size_per_gpu": sizes.micro_batch,
        "data.max_length": sizes.prompt + sizes.response + 1,
        "optim.clip_grad": NO_CLIPPING,
        "trainer.total_epochs": 1,
        "trainer.resume_mode": "disable",
        "trainer.device": "cpu",
    }
    if settings[TRUNCATION] != "error":
        paths["data.max_length"] = data_rows.longest(job)
    if era.has_engine:
        paths |= {"model.path": model, "model.tokenizer_path": str(job.tokenizer_folder)}
        paths |= {"data.max_token_len_per_gpu": sizes.token_budget, "engine.model_dtype": "fp32"}
    else:
        paths |= {"model.partial_pretrain": model, "data.val_files": str(file)}
        paths |= {"data.prompt_key": "prompt", "data.response_key": "completion"}
    config = pickle.loads(_pickled_defaults(era.config))
    paths |= {key: settings[name] for name, key in era.keys.items()}
    for path, value in (paths | (adapters_of("model") if settings[LORA] else {})).items():
        OmegaConf.update(config, path, value)
    return config
