"""The job's rollouts in the place of generation and of the reward function."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rlparity.adapters.verl.step.config import REWARD_KEYS
from rlparity.api import Job, Rollout

STAND_IN = "the dataset, generation and the reward function: rollouts and rewards are given"
GREEDY_REWARD = 0.25
"""Of ReMax's baseline, for every prompt."""


def rewards_by_kind(reward: float) -> dict[str, float]:
    """For GDPO. The second kind is the same for every rollout."""
    return dict(zip(REWARD_KEYS, (reward, 0.0), strict=True))


def agent_output(rollout: Rollout, with_log_probs: bool) -> Any:
    from verl.experimental.agent_loop.agent_loop import AgentLoopMetrics, AgentLoopOutput

    return AgentLoopOutput(
        prompt_ids=rollout.prompt.tolist(),
        response_ids=rollout.response.tolist(),
        response_mask=rollout.mask.long().tolist(),
        response_logprobs=rollout.rollout_logp.tolist() if with_log_probs else None,
        reward_score=rollout.reward,
        metrics=AgentLoopMetrics(),
        extra_fields={"reward_extra_info": rewards_by_kind(rollout.reward)},
    )


def prompts(job: Job, samples: int, tokenised: bool) -> dict[str, Any]:
    """One batch of the dataloader. The trainer hands these fields on to generation."""
    firsts = np.arange(0, len(job.rollouts), samples)
    unread = torch.zeros(len(firsts), 1, dtype=torch.long)
    names = ["dummy_tensor", *(["input_ids", "attention_mask", "position_ids"] * tokenised)]
    return {"raw_prompt_ids": firsts.astype(object), **dict.fromkeys(names, unread)}


def generated(job: Job, config: Any, asked: Any) -> Any:
    """The padded batch that an agent loop answers with, before the V1 trainer."""
    from verl import DataProto
    from verl.utils.model import compute_position_id_with_mask

    firsts, samples = asked.non_tensor_batch["raw_prompt_ids"], config.n
    sampled = asked.non_tensor_batch.get("__do_sample__", [asked.meta_info.get("do_sample", True)])
    sampled = np.broadcast_to(sampled, len(asked))
    rows = [first + k % samples if sampled[k] else first for k, first in enumerate(firsts)]
    own = [job.rollouts[row] for row in rows]
    rewards = [each.reward if sampled[k] else GREEDY_REWARD for k, each in enumerate(own)]

    def padded(values: list[Tensor], side: str = "right", filler: int = 0) -> Tensor:
        return pad_sequence(values, True, filler, side)

    ids = (
        padded([x.prompt for x in own], "left", job.pad_id),
        padded([x.response for x in own], filler=job.pad_id),
    )
    present = [padded([torch.ones_like(x.prompt) for x in own], "left")]
    present += [padded([torch.ones_like(x.response) for x in own])]
    scores = torch.zeros(ids[1].shape)
    scores[torch.arange(len(own)), present[1].sum(1) - 1] = torch.tensor(rewards)
    tensors = {
        "prompts": ids[0],
        "responses": ids[1],
        "input_ids": torch.cat(ids, 1),
        "attention_mask": torch.cat(present, 1),
        "position_ids": compute_position_id_with_mask(torch.cat(present, 1)),
        "response_mask": padded([each.mask.long() for each in own]),
        "rm_scores": scores,
    }
    if config.calculate_log_probs:
        tensors["rollout_log_probs"] = padded([each.rollout_logp for each in own])
    others = {key: np.array([rewards_by_kind(r)[key] for r in rewards]) for key in REWARD_KEYS}
    others["row"] = np.array(rows)
    if config.mode != "sync":  # Only an agent loop gives them for text.
        others["multi_modal_inputs"] = np.array([{} for _ in own])
    # The trainer joins ReMax's baseline to the batch, and leaves these there.
    if not sampled.any():
        others = {}
    return DataProto.from_dict(tensors, others, {"timing": {}, "reward_extra_keys": REWARD_KEYS})


def given_reward(batch: Any, return_dict: bool = False) -> Any:
    scores = batch.batch["rm_scores"]
    return {"reward_tensor": scores} if return_dict else scores
