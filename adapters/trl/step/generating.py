"""The steps of the trainers that generate, with the job's rollouts as what they generate."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rlparity.adapters.trl.step import text
from rlparity.adapters.trl.step.generation import Generation, given_reward
from rlparity.adapters.trl.step.training import gradients_of, training
from rlparity.api import Declined, Job, Settings, Update

IGNORED = -100


def _in_groups(job: Job, generation: Generation) -> dict[str, Any]:
    updates = 2 if job.second_update else 1
    return {
        "num_generations": generation.group_size,
        "num_iterations": updates,
        "max_steps": updates,
        "vllm_mode": "colocate",
    }


def grpo(algorithm: str, job: Job, settings: Settings) -> Update:
    """Also for its subclasses."""
    # The function targets of these two are exempt from `split` for the same reasons.
    if settings.get("loss_type") == "bnpo" and job.micro_batch < len(job.rollouts):
        raise Declined("bnpo divides by each micro-batch's own tokens, as GRPOConfig says")
    is_accumulated = job.micro_batch < len(job.rollouts) // job.ranks
    if settings.get("top_entropy_quantile", 1) < 1 and is_accumulated:
        raise Declined("the quantile is taken within each micro-batch")
    generation = Generation(job)
    with training(algorithm, job, settings, **_in_groups(job, generation)) as run:
        rows = [{"prompt": str(group)} for group in generation.groups]
        trainer = run.trainer(rows, reward_funcs=given_reward, rollout_func=generation.rollout)
        generation.listen_to(trainer)
        return Update(gradients_of(trainer), generation.computed)


def rloo(job: Job, settings: Settings) -> Update:
    generation = Generation(job)
    with training("RLOO", job, settings, **_in_groups(job, generation)) as run:
        trainer = run.trainer(generation.as_text(), reward_funcs=generation.rewards)
        generation.complete_for(trainer)
        generation.listen_to(trainer)
        return Update(gradients_of(trainer), generation.computed)


def distillation(job: Job, settings: Settings) -> Update:
    generation = Generation(job, group_size=1)
    with training("Distillation", job, settings) as run:
        trainer = run.trainer(generation.as_text(), teacher_model=run.checkpoint)
        generation.complete_for(trainer)
        return Update(gradients_of(trainer))


def gkd(job: Job, settings: Settings) -> Update:
    with training("GKD", job, settings) as run:
        rows = [text.conversation(each) for each in job.rollouts]
        trainer = run.trainer(rows, teacher_model=run.checkpoint)
        trainer.generate_on_policy_outputs = partial(
            _as_in_the_data, trainer.generate_on_policy_outputs, job.pad_id
        )
        return Update(gradients_of(trainer))


def _as_in_the_data(
    theirs: Callable[..., Any], pad_id: int, _: Any, inputs: dict[str, Tensor], *more: Any
) -> Any:
    """The model generates each row's own answer, so every mix of data and samples is one batch."""
    answers = pad_sequence([row[row != IGNORED] for row in inputs["labels"]], True, pad_id)
    generated = SimpleNamespace(sequences=torch.cat([inputs["prompts"], answers], 1))
    return theirs(SimpleNamespace(generate=lambda **_: generated), inputs, *more)
