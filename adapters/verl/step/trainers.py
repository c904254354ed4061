"""One step of the trainer that `main_ppo` starts: V1 from 0.9, and RayPPOTrainer before."""

import asyncio
import pprint
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

from rlparity.adapters.hardware import verl_workers
from rlparity.adapters.hardware.sharding import nothing
from rlparity.adapters.hardware.verl_sizes import SEQUENCE_PARALLEL, sizes_of
from rlparity.adapters.hardware.verl_workers import Idle, Model, Workers, computed_in
from rlparity.adapters.logged import logged
from rlparity.adapters.verl.drivers import shipped
from rlparity.adapters.verl.step import generation, queue
from rlparity.adapters.verl.step.config import WORKERS, group_size, pickled_defaults, run_config
from rlparity.adapters.verl.step.teacher import TeacherServer
from rlparity.api import Declined, Job, Settings, Update

MAIN, RAY_TRAINER = "verl.trainer.main_ppo", "verl.trainer.ppo.ray_trainer"
NEED_A_GROUP = ("grpo_passk",)
SERVICES = (
    "AgentLoopManager",
    "CheckpointEngineManager",
    "CheckpointEngineRegistry",
    "LLMServerManager",
    "MultiTeacherModelManager",
    "RewardLoopManager",
    "get_rollout_class",
)
"""They generate, score, or send weights to the inference engine."""


class Stepped(NamedTuple):
    batch: Any
    rows: list[int]
    """The job's row for each row of the batch."""
    metrics: Settings


@dataclass(frozen=True)
class Loop:
    modules: tuple[str, ...]
    run: Callable[[Job, Any], Stepped]
    location: str
    stand_ins: tuple[str, ...] = ()


def prepare(loop: Loop) -> None:
    if loop.run is run_v1:
        queue.install()
    verl_workers.install(MAIN, *loop.modules)
    for name, module in list(sys.modules.items()):
        if name.startswith("verl."):
            vars(module).update({each: Idle() for each in SERVICES if each in vars(module)})
    vars(pprint).update(pprint=nothing)  # It would print the whole config.
    # Each group of ranks would read these for itself.
    pickled_defaults()
    shipped.actor()


def take_step(
    loop: Loop, judged: Model, sections: tuple[str, ...], fixed: Settings, job: Job, own: Settings
) -> Update:
    """`fixed` has the settings that are not options of the target."""
    # A profile may ask for more ranks than there are.
    together = min(own[SEQUENCE_PARALLEL], job.ranks)
    settings = {**fixed, **own, SEQUENCE_PARALLEL: together}
    if settings.get("adv_estimator") in NEED_A_GROUP and group_size(job) < 2:
        raise Declined("the estimator needs more than one sample a prompt")
    config = run_config(job, settings, sizes_of(job, settings), sections)
    workers = Workers(job, settings, judged)
    with workers.running():
        batch, rows, metrics = loop.run(job, config)
    return Update(workers.gradients, computed_in(batch, rows, job), logged(metrics))


def run_v1(job: Job, config: Any) -> Stepped:
    from omegaconf import OmegaConf
    from verl.trainer.ppo.v1 import get_trainer_cls

    main = import_module(MAIN)
    OmegaConf.resolve(config)  # `main` does so after validating, which resolves each part anew.
    main.validate_config(config, main.need_reference_policy(config), main.need_critic(config))
    trainer = get_trainer_cls(config.trainer.v1.trainer_mode)(config=config)
    trainer._init_dataloader = trainer._load_checkpoint = trainer._add_batch_to_generate = nothing
    trainer.global_steps, trainer.curr_step_profile = 1, False
    trainer.init()
    for name in [name for name in vars(trainer) if name.endswith("_wg")]:
        setattr(trainer, name, queue.Bridged(getattr(trainer, name)))
    asyncio.run(_put_rollouts(job, config, trainer.distillation_config))
    keys = list(queue.ROWS)
    trainer.replay_buffer.sample = lambda **_: (queue.meta_of(keys), {})
    metrics: dict[str, Any] = {}
    trainer.step(metrics, {})
    rows = [queue.ROWS[key] for key in keys]
    batch = {name: [row[name] for row in rows] for name in rows[0]}
    return Stepped(batch, list(range(len(rows))), metrics)


async def _put_rollouts(job: Job, config: Any, distillation: Any) -> None:
    from verl.trainer.ppo.v1.agent_loop_tq import AgentLoopWorkerTQ

    agent = AgentLoopWorkerTQ.__new__(AgentLoopWorkerTQ)
    vars(agent).update(processor=None, reward_loop_worker_handles=None, distillation_enabled=False)
    if distillation:
        loss = distillation.distillation_loss
        agent.teacher_server_manager = TeacherServer(job, loss.topk * loss.loss_settings.use_topk)
        agent.distillation_enabled, agent.teacher_key = True, distillation.teacher_key
    with_log_probs = config.actor_rollout_ref.rollout.calculate_log_probs
    queue.clear()
    for row, rollout in enumerate(job.rollouts):
        prompt, session = divmod(row, group_size(job))
        output = generation.agent_output(rollout, with_log_probs)
        await agent._agent_loop_postprocess(
            output, False, uid=f"prompt{prompt}", session_id=session, global_steps=1
        )


class _Updated(Exception):
    """Ends `fit` where it would begin to log. It carries the batch and the metrics so far."""


def run_ray_trainer(job: Job, config: Any) -> Stepped:
    main, controller = import_module(MAIN), import_module(RAY_TRAINER)
    rollout, actor = config.actor_rollout_ref.rollout, config.actor_rollout_ref.actor
    # In its only update, the legacy actor takes its own log-probs for the old ones.
    if job.second_update and config.trainer.get(WORKERS, "disable") != "disable":
        actor.ppo_epochs, config.critic.ppo_epochs = 2, 1
    fit, generate = controller.RayPPOTrainer.fit, partial(generation.generated, job, rollout)

    def one_batch(trainer: Any, *_: Any) -> None:
        trainer.train_dataloader = [generation.prompts(job, rollout.n, rollout.mode == "sync")]
        trainer.total_training_steps = 1

    def fit_to_the_rollouts(trainer: Any) -> None:
        trainer.async_rollout_manager = SimpleNamespace(generate_sequences=generate)
        trainer.actor_rollout_wg.generate_sequences = generate
        fit(trainer)

    def stop(batch: Any, **_: Any) -> None:
        raise _Updated(batch, sys._getframe(1).f_locals["metrics"])

    given: dict[str, Any] = {"create_rl_dataset": nothing, "create_rl_sampler": nothing}
    given["load_reward_manager"] = lambda *_, **__: generation.given_reward
    try:
        with (
            mock.patch.multiple(main, create=True, **given),
            mock.patch.multiple(controller, compute_data_metrics=stop, tqdm=Idle()),
            mock.patch.multiple(
                controller.RayPPOTrainer, _create_dataloader=one_batch, fit=fit_to_the_rollouts
            ),
        ):
            main.TaskRunner().run(config)
    except _Updated as reached:
        batch, metrics = reached.args
        return Stepped(batch.batch, batch.non_tensor_batch["row"].tolist(), metrics)
    raise RuntimeError("fit() returned without a step")


_LEGACY = ("verl.workers.fsdp_workers", "verl.workers.actor", "verl.workers.critic")
_AGENTS = ("verl.experimental.agent_loop", "verl.experimental.reward_loop")
_FIT = "trainer/ppo/ray_trainer.py, RayPPOTrainer.fit"
_ON_THE_ENGINE = Loop(("verl.workers.engine_workers", *_AGENTS), run_ray_trainer, _FIT)
ENGINE_CHOSEN: Settings = {WORKERS: "disable"}
ENGINE_BY_CHOICE: dict[tuple[int, ...], Loop | None] = {
    (0, 5): None,
    (0, 7): _ON_THE_ENGINE,
    (0, 8): None,
}
"""Where a release has both kinds of workers, and the legacy ones are its default."""
LOOPS: dict[tuple[int, ...], Loop] = {
    (0, 5): Loop(_LEGACY, run_ray_trainer, _FIT),
    (0, 7): Loop((*_LEGACY, *_AGENTS), run_ray_trainer, _FIT),
    (0, 8): _ON_THE_ENGINE,
    (0, 9): Loop(
        ("verl.trainer.ppo.v1",),
        run_v1,
        "trainer/ppo/v1/trainer_base.py, PPOTrainer.step",
        (queue.STAND_IN,),
    ),
}
