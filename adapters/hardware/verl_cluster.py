"""The ranks in the place of the Ray cluster under verl's controller.

Every rank runs the controller, and is one worker of each of its groups. verl's own functions
still cut a batch up for the workers and join their answers.
"""

import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn, Protocol

import torch.distributed as dist

STAND_IN = "Ray: each rank runs the controller and one worker, joined by verl's own dispatch"


class Host(Protocol):
    def make(self, recipe: Any) -> Any:
        """This rank's worker, from its class and its constructor's arguments."""

    def invoke(self, worker: Any, name: str, arguments: list[Any], named: dict[str, Any]) -> Any:
        """Calls one of its methods."""


def install_ray() -> None:
    """Call it before verl is imported."""
    import ray

    vars(ray).update(init=_no_cluster, remote=_as_it_is, get=_as_it_is, put=_as_it_is)


def install() -> None:
    """Call it before a trainer is imported."""
    vars(import_module("verl.utils.ray_utils")).update(parallel_put=_as_it_is)
    for name in ("verl.single_controller.ray", "verl.single_controller.ray.base"):
        vars(import_module(name)).update(
            RayWorkerGroup=_Colocated, create_colocated_worker_cls=lambda class_dict: class_dict
        )
    pools = import_module("verl.trainer.ppo.ray_trainer").ResourcePoolManager
    pools._check_resource_available = lambda _: None


@contextmanager
def hosted_by(host: Host) -> Iterator[None]:
    _Colocated.host = host
    try:
        yield
    finally:
        del _Colocated.host


def _no_cluster(*_: Any, **__: Any) -> NoReturn:
    raise RuntimeError("a training step is checked without a Ray cluster")


def _as_it_is(*given: Any, **_: Any) -> Any:
    """Also as a decorator with options."""
    return given[0] if given else _as_it_is


class _Colocated:
    host: ClassVar[Host]

    def __init__(self, ray_cls_with_init: Mapping[str, Any], **_: Any) -> None:
        self.recipes = ray_cls_with_init

    def spawn(self, prefix_set: Any) -> dict[str, Any]:
        return {role: _group_of(self.host, self.recipes[role]) for role in prefix_set}


def _group_of(host: Host, recipe: Any) -> Any:
    from verl.single_controller.base.worker_group import WorkerGroup

    def execute(name: str, *arguments: Any, **named: Any) -> list[Any]:
        rank = dist.get_rank()
        own = [each[rank] for each in arguments], {k: each[rank] for k, each in named.items()}
        # Ray hands over copies, and workers change what they are given.
        return _from_every_rank(host.invoke(worker, name, *pickle.loads(pickle.dumps(own))))

    worker, group = host.make(recipe), WorkerGroup(resource_pool=None)
    group._workers = [worker] * dist.get_world_size()
    group.execute_all = group.execute_rank_zero = execute
    group._bind_worker_method(type(worker), _remote_method)
    return group


def _from_every_rank(answer: Any) -> list[Any]:
    answers = [answer] * dist.get_world_size()
    if len(answers) > 1:
        dist.all_gather_object(answers, answer)
    return answers


def future(value: Any) -> Any:
    return SimpleNamespace(get=lambda: value, futures=[])


def _remote_method(
    group: Any, name: str, *, dispatch_fn: Any, collect_fn: Any, execute_fn: Any, blocking: bool
) -> Callable[..., Any]:
    def call(*arguments: Any, **named: Any) -> Any:
        by_rank, named = dispatch_fn(group, *arguments, **named)
        answer = collect_fn(group, execute_fn(name, *by_rank, **named))
        return answer if blocking else future(answer)

    return call
