"""This rank's actor, critic and reference model, each set up by OpenRLHF's own worker class."""

from typing import Any
from unittest import mock

import torch

from rlparity.adapters.hardware import parameters
from rlparity.adapters.openrlhf.drivers.loading import load
from rlparity.adapters.openrlhf.step.cluster import Handle
from rlparity.api import Job

CLASSES = {
    "actor": ("ppo_actor", "PolicyModelActor"),
    "critic": ("ppo_critic", "CriticModelActor"),
    "ref": ("launcher", "ReferenceModelActor"),
}


def tokenizer(job: Job) -> Any:
    folder = str(job.tokenizer_folder)
    return job.keep("tokenizer", lambda: load("utils.utils").get_tokenizer(folder, None))


class Worker:
    """Until it is fitted it has the weights that generated the rollouts, or the reference's."""

    def __init__(self, role: str, job: Job, args: Any) -> None:
        home, name = CLASSES[role]
        kind = getattr(load(f"trainer.ray.{home}"), name)
        # Its constructor only looks for a port, and for the rank's variables, which are set.
        self.theirs = kind.__new__(kind)
        strategy, steps = load("utils.utils").get_strategy(args), () if role == "ref" else (1,)
        words = tokenizer(job)
        with mock.patch.object(load("trainer.ray.ppo_actor"), "get_tokenizer", return_value=words):
            self.theirs.init_model_from_pretrained(strategy, str(job.model_folder), *steps)
        model = getattr(self.theirs, "model" if role == "ref" else role)
        self.engine = model if role == "critic" else model.model
        self.job = job
        parameters.load(job, self.engine.module, "ref" if role == "ref" else "old")

    def forward_only(self, name: str, *given: Any, **named: Any) -> Any:
        """For a model whose update is not the one under test."""
        if name == "execute_batch" and given[0] == "forward":
            return self.theirs.execute_batch(*given, **named)
        return {}

    def in_training(self, name: str, *given: Any, **named: Any) -> Any:
        if name == "fit":
            parameters.load(self.job, self.engine.module, "policy")
        return getattr(self.theirs, name)(*given, **named)

    def gradients(self) -> dict[str, torch.Tensor]:
        return parameters.recorded(self.engine.module) if self.engine.global_steps else {}


def actor_group(call: Any, ranks: int) -> Any:
    """OpenRLHF's own group, which deals each batch out to the ranks."""
    kind = load("trainer.ray.launcher").RayActorGroup
    with mock.patch.object(kind, "_initiate_actors"):
        group = kind(1, ranks, None)
    group._actor_handlers = [Handle(rank, call) for rank in range(ranks)]
    return group
