"""The job's rollouts in the place of generation, and what the trainer then makes of them."""

from typing import Any

from torch import Tensor

from rlparity.adapters.data_rows import Row
from rlparity.api import Job, Rollout
from rlparity.families.examples import text_of

GIVEN_REWARDS = "the reward function, which returns the given rewards"
STAND_INS = (
    "generation: `rollout_func` gives the completions, and its `env_mask` the tool output",
    "vLLM: its log-probs are given",
    GIVEN_REWARDS,
)
LOG_PROBS = {"old_logp": "old_per_token_logps", "ref_logp": "ref_per_token_logps"}
BY_ROW = {"advantages": "advantages", "demonstrated": "self_distillation_mask"}


class NoEngine:
    """In place of vLLM. The trainer only sends it weights, since `rollout_func` generates."""

    return_sampling_mask = False

    def __init__(self, **_: Any) -> None: ...

    def sync_weights(self) -> None: ...


class Generation:
    """A row of the data set is a group, so the trainer's own sampler deals the rollouts out."""

    def __init__(self, job: Job, group_size: int | None = None) -> None:
        self.job, first = job, job.rollouts[0].group
        self.group_size = group_size or sum(each.group == first for each in job.rollouts)
        self.groups = range(len(job.rollouts) // self.group_size)
        self.rows: list[int] = []
        self.computed: dict[str, dict[int, Tensor]] = {}

    def _deal(self, groups: list[int]) -> list[Rollout]:
        # A group may go on from one rank to the next.
        places, size = enumerate(groups, self.job.rank * len(groups)), self.group_size
        self.rows = [group * size + place % size for place, group in places]
        return [self.job.rollouts[row] for row in self.rows]

    def rollout(self, prompts: list[str], trainer: Any) -> dict[str, Any]:
        """A `rollout_func`, for prompts that are their group's number."""
        own = self._deal([int(prompt) for prompt in prompts])
        return {
            "prompt_ids": [each.prompt.tolist() for each in own],
            "completion_ids": [each.response.tolist() for each in own],
            "logprobs": [each.rollout_logp.tolist() for each in own] if trainer.use_vllm else None,
            "env_mask": [each.mask.long().tolist() for each in own],
            "reward": [each.reward for each in own],
        }

    def as_text(self) -> list[Row]:
        firsts = self.job.rollouts[:: self.group_size]
        return [{"prompt": text_of(each.prompt), "group": n} for n, each in enumerate(firsts)]

    def complete_for(self, trainer: Any) -> None:
        """For a trainer that takes no `rollout_func`, on the rows of `as_text`."""
        score = trainer._generate_and_score_completions

        def scored(inputs: list[Row]) -> Any:
            completions = [
                each.response.tolist() for each in self._deal([x["group"] for x in inputs])
            ]
            trainer._generate_single_turn = lambda *_, **__: completions
            return score(inputs)

        trainer._generate_and_score_completions = scored

    def complete_batches_of(self, trainer: Any) -> None:
        """For the self-distillation trainers, on the rows of `as_text`."""
        prepare = trainer._prepare_training_batch

        def prepared(inputs: list[Row]) -> Any:
            own = self._deal([x["group"] for x in inputs])
            trainer._generate = lambda prompts: (prompts, [each.response.tolist() for each in own])
            return prepare(inputs)

        trainer._prepare_training_batch = prepared

    def rewards(self, **_: Any) -> list[float]:
        return [self.job.rollouts[row].reward for row in self.rows]

    def listen_to(self, trainer: Any, method: str = "_generate_and_score_completions") -> None:
        """What it makes of the completions is kept in `computed`."""
        score = getattr(trainer, method)

        def scored(inputs: Any) -> Any:
            batch = score(inputs)
            mask = batch["completion_mask"] * batch.get("tool_mask", 1)
            by_row = {name: batch[key] for name, key in BY_ROW.items() if key in batch}
            fields = {"mask": mask} | {k: x[:, None].expand_as(mask) for k, x in by_row.items()}
            fields |= {name: batch[key] for name, key in LOG_PROBS.items() if key in batch}
            lengths = {row: len(self.job.rollouts[row].response) for row in self.rows}
            self.computed = {
                name: {row: x[n, : lengths[row]].float() for n, row in enumerate(self.rows)}
                for name, x in fields.items()
            }
            return batch

        setattr(trainer, method, scored)


def given_reward(reward: list[float], **_: Any) -> list[float]:
    return reward
