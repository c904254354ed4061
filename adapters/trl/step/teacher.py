"""The reference model in the place of a vLLM server that scores sequences."""

from functools import partial
from typing import Any

import torch

from rlparity.api import Job

STAND_IN = "the teacher's vLLM server: the reference model answers in its format"


class TeacherClient:
    def __init__(self, job: Job, checkpoint: str, **_: Any) -> None:
        from transformers import AutoModelForCausalLM

        load = partial(AutoModelForCausalLM.from_pretrained, checkpoint)
        self.model = job.keep(("teacher", job.tied), load)

    @torch.no_grad()
    def get_sequence_logprobs(
        self,
        sequences: list[list[int]],
        prompt_lengths: list[int],
        top_logprobs: int,
        temperature: float,
    ) -> dict[str, list[Any]]:
        answer: dict[str, list[Any]] = {"logprobs": [], "logprob_token_ids": []}
        for ids, start in zip(map(torch.tensor, sequences), prompt_lengths, strict=True):
            logits = self.model(ids[None]).logits[0, start - 1 : -1]
            every = (logits / temperature).log_softmax(1)
            best = every.topk(top_logprobs)
            answer["logprobs"].append(best.values.tolist())
            answer["logprob_token_ids"].append(best.indices.tolist())
            sampled = every.gather(1, ids[start:, None])
            answer.setdefault("actual_logprobs", []).append(sampled.tolist())
        return answer
