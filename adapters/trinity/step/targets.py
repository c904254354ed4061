"""Targets for the whole training step: of an RL algorithm, its critic, DPO, SFT and the mix."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch

from rlparity.adapters.declaring import apart_from, varying
from rlparity.adapters.hardware import verl_workers
from rlparity.adapters.hardware.verl_sizes import SEQUENCE_PARALLEL
from rlparity.adapters.hardware.verl_workers import LORA, Model
from rlparity.adapters.trinity.eras import Era
from rlparity.adapters.trinity.step import claims, experiences, options
from rlparity.adapters.trinity.step.config import TASK_TEMPERATURE
from rlparity.adapters.trinity.step.training import prepare, take_step
from rlparity.api import Claim, Domain, Option, Settings, Target, Trainer, training
from rlparity.families import Field, lora
from rlparity.families.rollouts import ROLLOUTS

LAYOUTS = (
    "trainer_strategy",
    "use_remove_padding",
    "use_dynamic_bsz",
    "enable_gradient_checkpointing",
    "use_fused_kernels",
    "balance_batch",
    SEQUENCE_PARALLEL,
)
NOT_CHECKED = (
    "Megatron, and the Tinker trainer: they need GPUs or a remote service",
    "flash attention, bfloat16, torch.compile and the Triton head: they need a GPU",
    "offloading and multi-modal models: the tiny model has none of them",
    "LoRA outside `trinity/step`, or from a trained adapter",
)
PATCHED_IN = "clipb and clipv: the trainer gives them their inputs only once it is patched"
BUSY = {"temperature": 0.7, "kl_coef": 0.5, "entropy_coef": 0.1}
EVERY_OTHER_ROW = Field("expert", lambda draw: torch.arange(draw.recipe.rows) % 2, axis="row")


def _defaults(era: Era, **own: Any) -> Settings:
    mode = era.default_algorithm().loss_agg_mode
    return {**options.trainer_defaults(era.backend), "loss_agg_mode": mode, **own}


def _temperature(fixed: Settings, settings: Settings) -> float:
    """The one that the rollouts were sampled at."""
    return float(settings.get(TASK_TEMPERATURE) or {**fixed, **settings}["temperature"])


def _target(
    era: Era,
    fixed: Settings,
    claimed: Mapping[str, Claim],
    tried: Mapping[str, Option],
    *,
    judged: Model = "actor",
    unclaimed: tuple[str, ...] = ("ref_logp",),
    of_the_trainer: Mapping[str, Any] | None = None,
    **fields: Any,
) -> Target:
    layouts = [name for name in tried if name in LAYOUTS]
    trainer = Trainer(
        step=partial(take_step, era.backend, judged, [*claimed, *unclaimed], fixed),
        prepare=partial(prepare, era.backend),
        temperature=partial(_temperature, fixed),
        least_ranks=lambda settings: int({**fixed, **settings}[SEQUENCE_PARALLEL]),
        sequence_parallel=lambda settings: {**fixed, **settings}[SEQUENCE_PARALLEL] > 1,
        layouts=layouts,
        lora=LORA,
        built_on=["verl"],
        takes=partial(options.is_supported, fixed),
        **{"busy": BUSY, "not_checked": NOT_CHECKED, **(of_the_trainer or {})},
    )
    usual: dict[str, Any] = {
        "claims": claimed,
        "options": tried,
        "requires": apart_from(_defaults(era), {"algorithm_type": fixed["algorithm_type"]}),
        "domain": Domain(equal_parts=True),
        "location": f"{era.backend.controller}: train_step",
        "stand_ins": [experiences.STAND_IN, *verl_workers.STAND_INS, *fields.pop("stand_ins", ())],
    }
    return Target(**training(trainer) | usual | fields)


def actor_target(era: Era) -> Target:
    fixed = _defaults(era)
    plain = ["temperature", "loss_agg_mode", "bypass_old_logprobs", *LAYOUTS]
    return _target(
        era,
        fixed,
        {
            "loss": claims.loss_claim(fixed),
            "advantages": claims.estimate_claim(fixed, "advantages"),
        },
        options.algorithm_options(fixed["algorithm_type"])
        | options.regularisers(fixed["algorithm_type"])
        | options.among(fixed, [*plain, "fix_actor_microbatch_loss_scale"])
        | {LORA: Option(0, [lora.RANK])},  # Of `model.lora_configs`, which is unset by default.
        unclaimed=("old_logp", "ref_logp", "values"),
        of_the_trainer={
            "busy": BUSY
            | {
                "algorithm_type": "grpo",
                "clip_range_high": 0.28,
                "loss_agg_mode": "seq-mean-token-mean",
            },
            "companions": options.companions(),
            "not_checked": (*NOT_CHECKED, PATCHED_IN),
        },
        description="The actor's update, from Experiences to the gradient, for each RL algorithm.",
    )


def critic_target(era: Era) -> Target:
    # The actor is not updated while the critic warms up.
    fixed = _defaults(era, algorithm_type="ppo", critic_warmup=2)
    layouts = ["trainer_strategy", "use_remove_padding", "use_dynamic_bsz", SEQUENCE_PARALLEL]
    return _target(
        era,
        fixed,
        {"loss": claims.VALUE_LOSS, "returns": claims.estimate_claim(fixed, "returns")},
        options.among(fixed, ["cliprange_value", *layouts]),
        judged="critic",
        unclaimed=("values",),
        description="The critic's update in PPO, from Experiences to the gradient.",
    )


def sft_target(era: Era) -> Target:
    fixed = _defaults(era, algorithm_type="sft")
    return _target(
        era,
        fixed,
        {"loss": claims.loss_claim(fixed)},
        options.among(fixed, ["loss_agg_mode", "use_dynamic_bsz"]),
        description="A step of supervised fine-tuning, from Experiences to the gradient.",
    )


def dpo_target(era: Era) -> Target:
    fixed = _defaults(era, algorithm_type="dpo")
    return _target(
        era,
        fixed,
        {"loss": claims.loss_claim(fixed)},
        {"beta": options.argument("dpo", "policy_loss_fn", "beta", 1.0)}
        | options.among(fixed, ["use_dynamic_bsz"]),
        domain=Domain(pairs=True, holes=False, empty_rows=False, equal_parts=True),
        stand_ins=["`train_batch_size`: it counts rows, so that all the pairs make one update"],
        description="A step of DPO, from chosen and rejected responses to the gradient.",
    )


def mix_target(era: Era) -> Target:
    fixed = _defaults(era, algorithm_type="mix")
    return _target(
        era,
        fixed,
        # `trinity/step` holds the advantages to their formula; here the expert's rows have none.
        {"loss": claims.loss_claim(fixed), "advantages": Claim()},
        {"algorithm_type": varying("mix", ["mix_chord"])}
        | {"mu": options.argument("mix", "policy_loss_fn", "mu", 0.6)}
        | options.regularisers("mix")
        | options.among(fixed, ["temperature", "use_dynamic_bsz"]),
        family=ROLLOUTS.having(EVERY_OTHER_ROW),
        domain=Domain(pairs=True, equal_parts=True),
        description="A step of the mix, with every other row an expert's.",
    )


BUILDERS: dict[str, Callable[[Era], Target]] = {
    "trinity/step": actor_target,
    "trinity/step/critic": critic_target,
    "trinity/step/sft": sft_target,
    "trinity/step/dpo": dpo_target,
    "trinity/step/mix": mix_target,
}
