"""A team's own step as a trainer."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rlparity.steps import pretrained
from rlparity.steps.job import Job, gradients_of
from rlparity.steps.trainer import Always, Trainer, Update


def own_trainer(function: Callable[..., Any], temperature: float, ranks: int) -> Trainer:
    return Trainer(
        step=partial(own_step, function),
        prepare=_import_the_model,
        temperature=Always(temperature),
        least_ranks=Always(ranks),
        micro_batches=False,
    )


def _import_the_model() -> None:
    pretrained.causal_model(tied=False)


def own_step(function: Callable[..., Any], job: Job, _: Mapping[str, Any]) -> Update:
    model = pretrained.causal_model(job.tied)
    job.load(model, "policy")
    function(model, [job.rollouts[row] for row in job.shares[job.rank]])
    return Update(gradients_of(model.named_parameters()))
