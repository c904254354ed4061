"""The reference model in the place of the teacher's inference server."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from rlparity.api import Job

STAND_IN = "the teacher's server: the reference model answers in its format"
LOSS = "distillation.distillation_loss"


def pool(checkpoint: str) -> dict[str, Any]:
    return {
        "distillation.nnodes": 1,
        "distillation.teacher_models.teacher_model.model_path": checkpoint,
    }


@dataclass(frozen=True)
class TeacherServer:
    job: Job
    top: int
    """0 for the sampled token alone."""

    async def compute_teacher_logprobs_single(
        self, sequence_ids: list[int], **_: Any
    ) -> tuple[Tensor, Tensor]:
        """Each place holds the prediction of the next token, and the last holds zeros."""
        tokens = torch.tensor(sequence_ids)
        every = self.job.logits("ref", tokens).log_softmax(1)
        ids = every.topk(self.top).indices if self.top else tokens[1:, None]
        return pad(ids, (0, 0, 0, 1)).int(), pad(every.gather(1, ids), (0, 0, 0, 1))
