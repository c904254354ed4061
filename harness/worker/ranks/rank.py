"""One rank: it joins its gloo group, and runs steps until its pipe closes."""

import faulthandler
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from rlparity.steps.dealing import end_to_end
from rlparity.steps.fused_norm import fused_norm
from rlparity.steps.job import Job, forget_kept
from rlparity.steps.trainer import Declined, Update
from rlparity.worker import wire
from rlparity.worker.ranks.blame import Raised, describe_raised
from rlparity.worker.seeding import seed_everything

TakeStep = Callable[[Job, Mapping[str, Any]], Update]
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


@dataclass(frozen=True)
class RankReport:
    update: Update | None = None
    raised: Raised | None = None
    declined: str | None = None
    forwards: list[list[int]] = field(default_factory=list)
    """The token ids of each forward pass that kept a graph, as `end_to_end` gives them."""


def serve_steps(
    pipe: Connection, rank: int, ranks: int, store: Path, find: Callable[[bytes], TakeStep]
) -> None:
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    # Trainers call it to free a GPU's memory, which would take half of each step.
    vars(gc).update(collect=lambda *_: 0)
    os.environ.update(
        dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank)),
        **dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(ranks)),
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT="0",
        GLOO_SOCKET_IFNAME=LOOPBACK,
        HF_DEACTIVATE_ASYNC_LOAD="1",  # Threads only slow the loading of so small a model.
    )
    dist.init_process_group("gloo", store.as_uri(), rank=rank, world_size=ranks)
    while True:
        step, job, settings = wire.decode(pipe.recv_bytes())
        pipe.send_bytes(wire.encode(_report(find(step), replace(job, rank=rank), settings)))


def _report(step: TakeStep, job: Job, settings: Mapping[str, Any]) -> RankReport:
    seed_everything(0)
    try:
        with _watching() as forwards, fused_norm(job.fused_norm), torch.enable_grad():
            return RankReport(step(job, settings), forwards=forwards)
    except Declined as reason:
        return RankReport(declined=str(reason))
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        forget_kept()
        return RankReport(raised=describe_raised(error))


@contextmanager
def _watching() -> Iterator[list[list[int]]]:
    """Whatever the trainer does to the rollouts, their ids end up in the embedding."""
    forwards: list[list[int]] = []

    def note(module: torch.nn.Module, given: tuple[Any, ...]) -> None:
        if isinstance(module, torch.nn.Embedding) and given and torch.is_grad_enabled():
            forwards.append(end_to_end(given[0]))

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield forwards
