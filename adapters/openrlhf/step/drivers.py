"""`train_step` of OpenRLHF's PPO trainer, from the responses of a vLLM engine to the optimiser."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from rlparity.adapters.logged import logged
from rlparity.adapters.openrlhf.drivers.loading import load
from rlparity.adapters.openrlhf.step.config import LORA, read, run_arguments
from rlparity.adapters.openrlhf.step.workers import Worker, actor_group, tokenizer
from rlparity.api import Job, Rollout, Settings, Update

COMPUTED = {
    "advantages": "advantages",
    "returns": "returns",
    "values": "values",
    "old_logp": "action_log_probs",
    "ref_logp": "base_action_log_probs",
}
# The settings on which a model's forward pass depends.
FORWARD = ("ds.zero_stage", "ds.packing_samples", "rollout.temperature", LORA)


def train_step(job: Job, settings: Settings, *, trained: str, flat: bool) -> Update:
    """`trained` is "actor" or "critic". The other gives its outputs, and is not fitted."""
    args = run_arguments(job, settings, flat)
    has = {
        "actor": True,
        "critic": read(args, "critic.model_name_or_path", flat),
        "ref": read(args, "algo.kl.init_coef", flat) > 0,
    }
    key = job.tied, *(read(args, name, flat) for name in FORWARD)
    groups = {
        role: actor_group(
            job.keep((role, key), partial(Worker, role, job, args)).forward_only, job.ranks
        )
        for role in has
        if has[role] and role != trained
    }
    worker = Worker(trained, job, args)
    groups[trained] = actor_group(worker.in_training, job.ranks)
    trainer = load("trainer.ppo_trainer").BasePPOTrainer(
        strategy=load("utils.utils").get_strategy(args),
        actor_model_group=groups["actor"],
        critic_model_group=groups.get("critic"),
        reward_model_group=None,
        reference_model_group=groups.get("ref"),
        vllm_engines=None,
        tokenizer=tokenizer(job),
    )
    computed: dict[str, dict[int, torch.Tensor]] = {}
    maker = trainer.experience_maker
    maker.make_experience_batch = partial(_noting, maker.make_experience_batch, job, computed)
    try:
        status, _ = trainer.train_step([_sample(each) for each in job.rollouts], 0)
        return Update(worker.gradients(), computed, logged(status))
    finally:
        worker.engine.destroy()


def _sample(rollout: Rollout) -> Any:
    start = len(rollout.prompt)
    response = {
        "prompt": "",
        "label": "",
        "observation_tokens": rollout.prompt.tolist() + rollout.response.tolist(),
        "action_ranges": [(start + t, start + t + 1) for t, on in enumerate(rollout.mask) if on],
        "rollout_log_probs": [0.0] * start + (rollout.rollout_logp * rollout.mask).tolist(),
        "reward": rollout.reward,
        "scores": rollout.reward,
        "truncated": rollout.truncated,
    }
    generator = load("trainer.ppo_utils.samples_generator").SamplesGenerator
    return generator._process_response_into_experience(None, response)


def _noting(
    make: Callable[..., Any], job: Job, computed: dict[str, Any], samples: Sequence[Any]
) -> Any:
    experiences = make(samples)
    for experience in experiences:
        for place, row in enumerate(experience.index):
            # Column t is about token t + 1 of the prompt and the response together.
            start, length = len(job.rollouts[row].prompt) - 1, len(job.rollouts[row].response)
            for name, field in COMPUTED.items():
                if (found := getattr(experience, field)) is not None:
                    computed.setdefault(name, {})[row] = found[
                        place, start : start + length
                    ].clone()
    return experiences
