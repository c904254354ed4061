"""The job's rollouts in the place of generation, and what the trainer then makes of them."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from rlparity.api import Job

STAND_INS = (
    "generation: `rollout_func` gives the completions, and its `env_mask` the tool output",
    "vLLM: its log-probs are given",
    "the reward function, which returns the given rewards",
)
LOG_PROBS = {"old_logp": "old_per_token_logps", "ref_logp": "ref_per_token_logps"}


class NoEngine:
    """In place of vLLM. The trainer only sends it weights, since `rollout_func` generates."""

    return_sampling_mask = False

    def __init__(self, **_: Any) -> None: ...

    def sync_weights(self) -> None: ...


class Generation:
    """A prompt is its group's number, so the trainer's own sampler deals the rows out."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.group_size = sum(each.group == job.rollouts[0].group for each in job.rollouts)
        self.rows: list[int] = []
        self.computed: dict[str, dict[int, Tensor]] = {}

    def prompts(self) -> list[str]:
        return [str(group) for group in range(len(self.job.rollouts) // self.group_size)]

    def rollout(self, prompts: list[str], trainer: Any) -> dict[str, Any]:
        # A group may go on from one rank to the next.
        places, size = enumerate(prompts, self.job.rank * len(prompts)), self.group_size
        self.rows = [int(prompt) * size + place % size for place, prompt in places]
        own = [self.job.rollouts[row] for row in self.rows]
        return {
            "prompt_ids": [each.prompt.tolist() for each in own],
            "completion_ids": [each.response.tolist() for each in own],
            "logprobs": [each.rollout_logp.tolist() for each in own] if trainer.use_vllm else None,
            "env_mask": [each.mask.long().tolist() for each in own],
            "reward": [each.reward for each in own],
        }

    def noting(self, score: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """The trainer's scoring of completions, whose results are also kept in `computed`."""

        def scored(inputs: Any) -> Any:
            batch = score(inputs)
            mask = batch["completion_mask"] * batch["tool_mask"]
            fields = {"mask": mask, "advantages": batch["advantages"][:, None].expand_as(mask)}
            fields |= {name: batch[key] for name, key in LOG_PROBS.items() if key in batch}
            lengths = {row: len(self.job.rollouts[row].response) for row in self.rows}
            self.computed = {
                name: {row: x[n, : lengths[row]].float() for n, row in enumerate(self.rows)}
                for name, x in fields.items()
            }
            return batch

        return scored


def given_reward(reward: list[float], **_: Any) -> list[float]:
    return reward
