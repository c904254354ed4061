"""Driving GRPOTrainer and RLOOTrainer. A prompt is one token, whose id is its row number."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.nn.functional import pad

from rlparity.adapters.trl.drivers.trainers import EOS, WORD, fresh_trainer, logged_by
from rlparity.api import Outputs, Settings, Step
from rlparity.families import Batch


def joined(batches: Sequence[Batch], read: Callable[[Batch], torch.Tensor]) -> torch.Tensor:
    width = max(batch.mask.shape[1] for batch in batches)
    return torch.cat([pad(read(batch), (0, width - batch.mask.shape[1])) for batch in batches])


ADAPTIVE = {"use_adaptive_entropy": True, "loss_type": "dapo", "steps_per_generation": 1}
CONTROLLER: dict[str, Any] = {}
"""The attributes of the trainer that last from one call to the next."""


def give_completions(trainer: Any, mask: torch.Tensor, rollout_logp: torch.Tensor | None) -> None:
    """A completion ends at its last valid token; masked tokens before it are a tool's output.

    An empty row is one token: truncated if the trainer masks those, and otherwise a tool's.
    """
    ends = (mask * torch.arange(1, mask.shape[1] + 1)).amax(1).tolist()
    cut = trainer.mask_truncated_completions
    ids = [[WORD] * (end - 1) + [EOS] if end else [WORD if cut else EOS] for end in ends]
    own = [
        row[:end] if end else [int(cut)]
        for row, end in zip(mask.long().tolist(), ends, strict=True)
    ]

    def rollout(prompts: list[str], *_: Any) -> dict[str, Any]:
        rows = [int(prompt) for prompt in prompts]
        sampled = rollout_logp is not None and [
            rollout_logp[r, : len(ids[r])].tolist() for r in rows
        ]
        return {
            "prompt_ids": [[row] for row in rows],
            "completion_ids": [ids[row] for row in rows],
            "logprobs": sampled or None,
            "env_mask": [own[row] for row in rows],
        }

    def generate(prompts: list[str]) -> tuple[Any, ...]:
        made = rollout(prompts)
        return made["prompt_ids"], made["completion_ids"], [""] * len(prompts)

    if hasattr(trainer, "rollout_func"):
        trainer.rollout_func = rollout
    else:
        trainer._generate = generate


def give_log_probs(trainer: Any, batches: Sequence[Batch], returns: int) -> None:
    """`returns` is how many results the trainer's log-prob method has in this release."""

    def log_probs(model: Any, ids: Any, _: Any, width: int, *__: Any, **asked: Any) -> Any:
        def given(read: Callable[[Batch], torch.Tensor]) -> torch.Tensor:
            return joined(batches, read)[ids[:, -width - 1], :width]

        if not asked.get("compute_entropy"):
            old = model is trainer.model
            return (given(lambda b: b.old_logp if old else b.ref_logp), None, None)[:returns]
        logp = given(lambda b: b.logp)
        used = any(getattr(trainer, name, 0) for name in ("entropy_coef", "use_adaptive_entropy"))
        used |= getattr(trainer, "top_entropy_quantile", 1) < 1
        return (logp, given(lambda b: b.entropy) if used else torch.ones_like(logp), None)[:returns]

    trainer._get_per_token_logps_and_entropies = log_probs


def give_advantages(trainer: Any, batches: Sequence[Batch], mask: torch.Tensor) -> None:
    """Scoring runs as it is, and then each row gets the advantage of its first valid token."""
    # The trainer's own are made of plain numbers, so they never have a gradient.
    slots = joined(batches, lambda b: b.advantages).detach().masked_fill(~mask, 0)
    by_row = slots.gather(1, mask.long().argmax(1, keepdim=True))[:, 0]
    score = trainer._generate_and_score_completions

    def scored(inputs: Any) -> Any:
        batch = score(inputs)
        return {**batch, "advantages": by_row[batch["prompt_ids"][:, -1]]}

    trainer._generate_and_score_completions = scored


def optimiser_step(
    step: Step,
    settings: Settings,
    *,
    algorithm: str,
    fixed: Mapping[str, Any],
    returns: int,
    advantages: bool = True,
    vllm: bool = False,
    state: dict[str, Any] | None = None,
) -> Outputs:
    """One step's loss, from `training_step`. With no advantages, equal rewards make them 0.

    A generation lasts one step unless `steps_per_generation` is set. At 1, each micro-batch is a
    generation. Above 1, every micro-batch holds as many rows as the step, and the result is the
    mean over the optimiser steps that the generation lasts. The trainer starts with the attributes
    in `state`, which then holds them as it leaves them.
    """
    batches, config = step[0], {"num_iterations": 2, **settings, **fixed}
    lasts = config.pop("steps_per_generation", None)
    trainer, mask = fresh_trainer(algorithm, config), joined(batches, lambda b: b.mask)
    vars(trainer).update(state or {})
    rows = torch.arange(len(mask))
    generations = rows.chunk(len(batches)) if lasts == 1 else [rows.repeat(lasts or 1)]
    args = trainer.args
    args.gradient_accumulation_steps = trainer.current_gradient_accumulation_steps = len(batches)
    args.steps_per_generation = lasts or len(batches)
    args.per_device_train_batch_size = len(generations[0]) // args.steps_per_generation
    trainer.num_generations = len(generations[0])
    if trainer.num_iterations > 1:  # It skips the old log-probs where it has not yet left them.
        trainer.num_iterations = len(batches) + 1
    if vllm:
        trainer.use_vllm, trainer._last_loaded_step = True, trainer.state.global_step
    give_completions(trainer, mask, joined(batches, lambda b: b.rollout_logp) if vllm else None)
    give_log_probs(trainer, batches, returns)
    if advantages:
        give_advantages(trainer, batches, mask)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # It shuffles the rows before it splits them.
        for generation in generations:
            prompts = [{"prompt": str(row), "rewards": [0.0]} for row in generation.tolist()]
            trainer._buffered_inputs = None
            for _ in range(args.steps_per_generation):
                trainer.training_step(trainer.model, prompts, None)
    if state is not None:
        state.update({name: getattr(trainer, name) for name in state})
    return {
        "loss": sum(trainer.losses) * (len(batches) / len(trainer.losses)),
        **(logged_by(trainer) if len(trainer.losses) == 1 else {}),
    }


def in_one_micro_batch(batch: Batch, settings: Settings, **how: Any) -> Outputs:
    return {"loss": optimiser_step([[batch]], settings, **how)["loss"]}


def with_adaptive_entropy(batch: Batch, settings: Settings, *, returns: int) -> Outputs:
    if not batch.earlier_steps:
        fresh = fresh_trainer("GRPO", {**settings, **ADAPTIVE})
        CONTROLLER.update(
            {
                k: x
                for k, x in vars(fresh).items()
                if re.search("entropy_(coef|window)|_entropy$", k)
            }
        )
    how: dict[str, Any] = {
        "algorithm": "GRPO",
        "fixed": ADAPTIVE,
        "returns": returns,
        "advantages": False,
    }
    loss = optimiser_step([[batch]], settings, state=CONTROLLER, **how)["loss"]
    return {"loss": loss, "entropy_coef": loss.new_tensor(CONTROLLER["entropy_coef"]).detach()}


def scored_advantages(
    batch: Batch,
    settings: Settings,
    *,
    algorithm: str,
    fixed: Mapping[str, Any],
    returns: int,
    two_rewards: bool = False,
    some_unscored: bool = False,
) -> Outputs:
    rewards = [batch.rewards, batch.second_rewards] if two_rewards else [batch.rewards]
    trainer = fresh_trainer(algorithm, {**settings, **fixed}, len(rewards))
    trainer.num_generations = int((batch.group == batch.group[0]).sum())
    give_completions(trainer, batch.mask, None)
    give_log_probs(trainer, [batch], returns)
    given = torch.stack(rewards, 1).tolist()
    if some_unscored:
        given = [x if scored else [None] for x, scored in zip(given, batch.scored, strict=True)]
    prompts = [{"prompt": str(row), "rewards": each} for row, each in enumerate(given)]
    advantages = trainer._generate_and_score_completions(prompts)["advantages"]
    return {"advantages": advantages, **logged_by(trainer)}
