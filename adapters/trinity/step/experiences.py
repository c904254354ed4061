"""From rollouts to the batch of Experiences that the trainer samples."""

import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest import mock

from torch import cat

from rlparity.adapters.trinity.drivers.callers import TRAINING_STEP
from rlparity.adapters.trinity.step.algorithms import algorithm_of
from rlparity.adapters.trinity.step.config import EXPERT_DATA, has_experts
from rlparity.api import Job, Rollout, Settings

STAND_IN = "the explorer and the buffers: Experiences are handed on in memory"


def finished(call: Any) -> Any:
    """What a call gives, which may be a coroutine. None of them has anything to wait for."""
    if not inspect.iscoroutine(call):
        return call
    try:
        call.send(None)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError(f"{call.__qualname__} waits for a part of Trinity that does not run here")


def row_of(unique_id: str) -> int:
    return int(unique_id.rpartition("/")[2])


def _demonstration(row: int, rollout: Rollout, **fields: Any) -> Any:
    from trinity.common.experience import EID, Experience

    return Experience(
        eid=EID(task=rollout.group, run=row, suffix=str(row)),
        tokens=cat([rollout.prompt, rollout.response]).int(),
        prompt_length=len(rollout.prompt),
        action_mask=rollout.mask,
        **fields,
    )


def _generated(row: int, rollout: Rollout, settings: Settings) -> Any:
    """A run of one step, in a state of its own. The reference policy is the teacher too."""
    # Log-probs that are to be recomputed must differ from the right ones, or nothing would show.
    as_given = settings.get("bypass_old_logprobs", True)
    return _demonstration(
        row,
        rollout,
        logprobs=rollout.old_logp if as_given else rollout.rollout_logp,
        teacher_logprobs=rollout.ref_logp,
        reward=rollout.reward,
        info={"env_state_hash": row, "step_reward": rollout.reward},
    )


def _preference(chosen: Rollout, rejected: Rollout) -> Any:
    from trinity.common.experience import Experience

    return Experience(
        tokens=chosen.prompt.int(), chosen=chosen.response.int(), rejected=rejected.response.int()
    )


def _through_the_pipeline(experiences: list[Any], config: Any) -> list[Any]:
    """Where most algorithms get their advantages."""
    from trinity.buffer.pipelines.experience_pipeline import ExperiencePipeline

    pipeline = ExperiencePipeline.__new__(ExperiencePipeline)
    pipeline.operators, pipeline.auxiliary_models = [], {}
    pipeline._set_algorithm_operators(config.algorithm)
    for operator in pipeline.operators:
        experiences, _ = finished(operator.process(experiences))
    return experiences


def _mixed(own: list[Any], expert: list[Any], config: Any) -> list[Any]:
    from trinity.algorithm.sample_strategy import mix_sample_strategy

    def reading(buffer: Any) -> Callable[[], Any]:
        async def read() -> list[Any]:
            return (expert if buffer.name == EXPERT_DATA else own)[: buffer.batch_size]

        return read

    def reader(buffer: Any) -> Any:
        return SimpleNamespace(read=reading(buffer), read_async=reading(buffer))

    with mock.patch.object(mix_sample_strategy, "get_buffer_reader", reader):
        strategy = mix_sample_strategy.MixSampleStrategy(
            buffer_config=config.buffer, **config.algorithm.sample_strategy_args
        )
    sampled: list[Any] = finished(strategy.sample(TRAINING_STEP))[0]
    return sampled


def sampled_batch(job: Job, settings: Settings, config: Any) -> list[Any]:
    """In a pair the first row is the chosen one, and in a mix the second is the expert's."""
    schema, rows = algorithm_of(settings).schema, list(enumerate(job.rollouts))
    if schema == "dpo":
        return list(map(_preference, job.rollouts[::2], job.rollouts[1::2]))
    if schema != "experience":
        return [_demonstration(*each) for each in rows]
    if not has_experts(settings):
        return _through_the_pipeline([_generated(*each, settings) for each in rows], config)
    own = _through_the_pipeline([_generated(*each, settings) for each in rows[::2]], config)
    return _mixed(own, [_demonstration(*each) for each in rows[1::2]], config)
