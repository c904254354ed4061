"""The process that imports a trainer once, and forks its ranks whenever they are needed.

It is not the worker itself, whose stand-ins for function targets a real trainer must not meet.
"""

import gc
import pickle
import sys
import traceback
import warnings
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

import torch

from rlparity.steps.own import own_step
from rlparity.worker import wire
from rlparity.worker.ranks.group import PackageMissing, RankGroup, RankLost
from rlparity.worker.ranks.rank import RankReport, TakeStep
from rlparity.worker.ranks.whereabouts import Whereabouts, function_at
from rlparity.worker.targets.listing import brief
from rlparity.worker.targets.loading import import_plugin


def serve(requests: Connection, answers: Connection) -> None:
    """Each answer is what was asked for, or the exception for the worker to raise."""
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    gc.disable()  # A framework's import makes millions of objects, and nearly all of them stay.
    try:
        _prepare(*requests.recv())
    except BaseException as error:
        traceback.print_exc()
        failure = RankLost(f"the trainer could not be set up: {brief(error)}")
        is_missing = isinstance(error, ImportError)
        answers.send_bytes(wire.encode(PackageMissing(brief(error)) if is_missing else failure))
        return
    gc.freeze()  # A collection in a rank would copy every page that it shares with this process.
    gc.enable()
    answers.send_bytes(wire.encode(None))
    groups: dict[int, RankGroup] = {}
    owner = None
    try:
        with suppress(EOFError, BrokenPipeError):
            while True:
                target, ranks, payload, limit = requests.recv()
                while groups and target != owner:  # No state of one step may reach another.
                    groups.popitem()[1].close()
                owner = target
                group = groups[ranks] = groups.get(ranks) or RankGroup(ranks, _step)
                answer: RankLost | list[RankReport | None]
                try:
                    answer = group.run(payload, limit, requests)
                except RankLost as lost:
                    answer = lost
                sys.stderr.write("".join(map(group.said, range(ranks))))
                if isinstance(answer, RankLost) or not _in_step_with_each_other(answer):
                    groups.pop(ranks).close()
                answers.send_bytes(wire.encode(answer))
    finally:
        for group in groups.values():
            group.close()


def _prepare(path: list[str], prepare: bytes, plugins: list[str], home: Whereabouts | None) -> None:
    sys.path[:] = path
    if function := pickle.loads(prepare):  # From the worker that started this process.
        function()
    for plugin in plugins:
        import_plugin(plugin)
    if home is not None:
        function_at(home)


def _step(pickled: bytes) -> TakeStep:
    step: TakeStep | Whereabouts = pickle.loads(pickled)
    return partial(own_step, function_at(step)) if isinstance(step, Whereabouts) else step


def _in_step_with_each_other(reports: list[RankReport | None]) -> bool:
    """Ranks that stopped at different places would pair the wrong collectives from then on."""
    endings = {each and (each.raised and each.raised.text, each.declined) for each in reports}
    return len(endings) == 1
