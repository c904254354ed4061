"""A job's ranks and micro-batches, in the numbers that verl's workers take."""

import math
from dataclasses import dataclass

from rlparity.api import Declined, Job, Settings

SEQUENCE_PARALLEL = "ulysses_sequence_parallel_size"


@dataclass(frozen=True, kw_only=True)
class Sizes:
    rows: int
    replicas: int
    """The ranks that get different rows."""
    micro_batch: int
    token_budget: int
    """Of one rank, under `use_dynamic_bsz`."""
    prompt: int
    response: int


def sizes_of(job: Job, settings: Settings) -> Sizes:
    together, rows = settings[SEQUENCE_PARALLEL], len(job.rollouts)
    replicas = job.ranks // together
    share, left_over = rows // replicas, rows % job.ranks
    micro_batch = min(job.micro_batch * together, share)
    if left_over or (share % micro_batch and not settings["use_dynamic_bsz"]):
        raise Declined("the batch must divide evenly among the ranks and the micro-batches")
    prompt = max(len(each.prompt) for each in job.rollouts)
    response = max(len(each.response) for each in job.rollouts)
    lengths = sorted((len(each.prompt) + len(each.response) for each in job.rollouts), reverse=True)
    # Enough for the heaviest share to go in as many pieces as the job asks for, and for any row.
    budget = max(sum(lengths[:share]) * micro_batch / share, prompt + response)
    return Sizes(
        rows=rows,
        replicas=replicas,
        micro_batch=micro_batch,
        token_budget=math.ceil(budget / together),
        prompt=prompt,
        response=response,
    )
