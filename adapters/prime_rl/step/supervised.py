"""One step of the SFT trainer in one rank: its data set, its packer and `train()`."""

import math
from collections.abc import Iterable
from functools import partial
from itertools import count
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from torch.utils.data import DataLoader

from rlparity.adapters.data_rows import OVERLONG, longest
from rlparity.adapters.prime_rl.step.configuring import model_config
from rlparity.adapters.prime_rl.step.eras import Era
from rlparity.adapters.prime_rl.step.running import shared_folder, trained
from rlparity.api import Declined, Job, Settings, Update, gradients_of

STAND_INS = [
    "the renderer, a package of its own: each row's tokens and mask are given",
    "the data set, which is in memory and ends after the step, and torchdata's loader",
]


class _Loader(DataLoader[Any]):
    def state_dict(self) -> dict[str, Any]:
        return {"dataset_state": None}


def take_step(era: Era, job: Job, settings: Settings) -> Update:
    from prime_rl.configs.sft import SFTConfig
    from prime_rl.trainer.sft import data, train

    shards = settings["cp"]
    data_ranks = job.ranks // shards
    unit = 2 * shards  # The trainer asks for a multiple of it.
    shortest = unit * math.ceil((longest(job) - 1) / unit)
    if settings[OVERLONG]:
        seq_len, packs = shortest, _one_pack_for_each_row(job, data_ranks)
        render = partial(_rendered, job, seq_len)
    else:
        seq_len, packs = _sizes(job, data_ranks, count(shortest, unit))
        render = partial(_rendered, job, None)
    rows = [{"messages": [{"role": "user", "content": str(n)}]} for n in range(len(job.rollouts))]
    renderer = SimpleNamespace(get_stop_token_ids=lambda: [job.eos_id])
    with (
        shared_folder(job) as folder,
        patch.multiple(data, StatefulDataLoader=_Loader, build_training_sample=render),
        patch.multiple(
            train,
            create_renderer=lambda *_: renderer,
            setup_dataset=partial(train.setup_dataset, raw_dataset=rows, max_epochs=1),
        ),
    ):
        config = SFTConfig(
            model=model_config(era, job, settings),
            renderer={"name": "qwen3"},
            data={"type": "sft", "batch_size": packs, "seq_len": seq_len, "shuffle": False},
            output_dir=folder,
        )
        return Update(gradients_of(trained(train, job, config)))


def _rendered(job: Job, past: int | None, _: Any, messages: list[dict[str, str]], **__: Any) -> Any:
    """With `past`, masked tokens fill that many places, and tokens to train on follow them."""
    row = job.rollouts[int(messages[0]["content"])]
    ids = [*row.prompt.tolist(), *row.response.tolist()]
    mask = [False] * len(row.prompt) + row.mask.tolist()
    if past is not None:
        room = past + 1 - len(ids)  # The last token is a target alone, and takes no place.
        ids += [job.eos_id + 1] * (room + 1) + [job.eos_id]
        mask += [False] * room + [True, True]
    return SimpleNamespace(
        token_ids=ids, loss_mask=mask, multi_modal_data=None, mm_token_type_ids=None
    )


def _one_pack_for_each_row(job: Job, ranks: int) -> int:
    if len(job.rollouts) % ranks:
        raise Declined("each rank needs as many packs")
    return len(job.rollouts)


def _sizes(job: Job, ranks: int, seq_lens: Iterable[int]) -> tuple[int, int]:
    """The length and the number of packs with which one step holds each row once and whole."""
    lengths = [len(each.prompt) + len(each.response) - 1 for each in job.rollouts]
    if len(lengths) < ranks:
        raise Declined("each rank needs a row")
    most = math.ceil(len(lengths) / ranks / job.micro_batch)
    for seq_len in seq_lens:
        packs = {_packs(lengths[rank::ranks], seq_len) for rank in range(ranks)}
        if len(packs) == 1 and max(packs) <= most:
            return seq_len, max(packs) * ranks
    raise AssertionError


def _packs(lengths: list[int], seq_len: int) -> int:
    packs, room = 0, 0
    for length in lengths:
        packs, room = (packs, room - length) if length <= room else (packs + 1, seq_len - length)
    return packs
