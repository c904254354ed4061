"""The steps of the trainers that fit a data set. Their own tokenisation and collators run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from rlparity.adapters import data_rows
from rlparity.adapters.data_rows import Row
from rlparity.adapters.trl.drivers.dpo_trainer import SORTS
from rlparity.adapters.trl.step.training import training, update_of
from rlparity.api import Declined, Job, Rollout, Settings, Update

MARGINS = "margins"
"""Our own setting: the data set has that column."""
KTO_STAND_IN = "KTO's baseline, a KL on mismatched completions: it is taken as the trainer logs it"


def sft_on_conversations(job: Job, settings: Settings) -> Update:
    return sft(job, {**settings, "assistant_only_loss": True}, data_rows.conversation)


def sft_on_whole_texts(job: Job, settings: Settings) -> Update:
    """Plain text, unless the config asks for a loss on the prompts of prompts and completions."""
    has_prompts = settings["completion_only_loss"] is False
    return sft(job, settings, data_rows.completed if has_prompts else data_rows.whole_text)


def sft(
    job: Job, settings: Settings, format_of: Callable[[Rollout], Row] = data_rows.completed
) -> Update:
    limit = settings.get("max_length")
    is_cut = limit and any(len(x.prompt) + len(x.response) > limit for x in job.rollouts)
    if is_cut and (settings["packing"] or settings["padding_free"]):
        raise Declined("rows are cut only where they are neither packed nor free of padding")
    if is_cut and all(len(each.prompt) >= (limit or 0) for each in job.rollouts):
        raise Declined("`max_length` leaves no token to train on")
    sizes = _for_packing(job) if settings["packing"] else {"max_length": limit if is_cut else None}
    with training("SFT", job, settings, **sizes) as run:
        trainer = run.trainer([format_of(each) for each in job.rollouts])
        at_once = job.ranks * run.config.per_device_train_batch_size
        if job.ranks > 1 and len(trainer.train_dataset) % at_once:
            raise Declined("at the end of an epoch, the sampler repeats rows to fill each rank")
        return update_of(trainer)


def _for_packing(job: Job) -> dict[str, Any]:
    """A pack has room for a micro-batch's rows, and no row is cut."""
    lengths = sorted(len(each.prompt) + len(each.response) for each in job.rollouts)
    return {"max_length": sum(lengths[-job.micro_batch :]), "per_device_train_batch_size": 1}


def _require_room_for_responses(job: Job, settings: Settings) -> None:
    if (limit := settings.get("max_length")) and any(len(x.prompt) >= limit for x in job.rollouts):
        raise Declined("it drops a row whose prompt fills `max_length`, which shrinks the step")


def dpo(job: Job, settings: Settings) -> Update:
    if job.micro_batch < len(job.rollouts) and settings["loss_type"].startswith("aot"):
        raise Declined(SORTS)
    return on_pairs("DPO", job, {**settings, "loss_type": [settings["loss_type"]]})


def on_pairs(algorithm: str, job: Job, settings: Settings) -> Update:
    _require_room_for_responses(job, settings)
    config = dict(settings)
    rows = data_rows.pairs(job, config.pop(MARGINS, False))
    with training(algorithm, job, config, unit=2) as run:
        return update_of(run.trainer(rows))


def kto(job: Job, settings: Settings) -> Update:
    _require_room_for_responses(job, settings)
    has_baseline = settings["loss_type"] == "kto"
    if has_baseline and not 1 < job.micro_batch == len(job.rollouts):
        raise Declined("KTO takes its baseline within each micro-batch, of two rows or more")
    with training("KTO", job, settings) as run:
        rows = [data_rows.completed(each) | {"label": each.reward > 0} for each in job.rollouts]
        update = update_of(run.trainer(rows))
    level = update.metrics["logged/kl"] if has_baseline else 0.0
    baseline = (torch.full(each.response.shape, level) for each in job.rollouts)
    return replace(update, computed={"baseline": dict(enumerate(baseline))})
