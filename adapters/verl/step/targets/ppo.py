"""The actor's and the critic's training steps."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from rlparity.adapters.declaring import varying
from rlparity.adapters.hardware import verl_workers
from rlparity.adapters.hardware.verl_sizes import SEQUENCE_PARALLEL
from rlparity.adapters.hardware.verl_workers import LORA, Model
from rlparity.adapters.verl.claims import terms
from rlparity.adapters.verl.claims.aggregation import modes
from rlparity.adapters.verl.claims.correction import BYPASS_LOSSES
from rlparity.adapters.verl.claims.policy import POLICY_LOSSES, UNKNOWN
from rlparity.adapters.verl.drivers import shipped
from rlparity.adapters.verl.step import claims, generation
from rlparity.adapters.verl.step.config import ACTOR_SECTIONS, CRITIC_SECTIONS, default_of, path_of
from rlparity.adapters.verl.step.trainers import LOOPS, Loop, prepare, take_step
from rlparity.api import Claim, Domain, Option, Release, Settings, Target, Trainer, training
from rlparity.families import Field, lora
from rlparity.families.rollouts import ROLLOUTS

OFF_THE_CPU = (
    "Megatron, VeOmni and TorchTitan: they need GPUs",
    "flash attention, bfloat16, torch.compile, Liger and Triton in a step: they need a GPU",
    "offloading, experts and images: the tiny model has none",
    "LoRA on the critic, or from a trained adapter: only a new one on the policy is run",
)
NOT_CHECKED = (
    *OFF_THE_CPU,
    "the asynchronous trainers and a reward model: they need other servers",
    "the value of the token baselines' advantages: a step's reference sees no logits",
)
LAYOUTS: shipped.Varied = {
    "strategy": ("fsdp", "fsdp2"),
    "use_remove_padding": (False, True),
    "use_dynamic_bsz": (False, True),
    "enable_gradient_checkpointing": (False, True),
    "use_fused_kernels": (False, True),
    SEQUENCE_PARALLEL: (2,),
}
OF_REWARDS: shipped.Varied = {
    "gamma": (0.9,),
    "lam": (0.5,),
    "use_kl_in_reward": (True,),
    "kl_coef": (),
    "kl_penalty": (),
}
OF_THE_ACTOR: shipped.Varied = {
    "temperature": (0.7,),
    "norm_adv_by_std_in_grpo": (False,),
    "clip_ratio_high": (0.28,),
    "entropy_coeff": (0.1,),
    "use_kl_loss": (True,),
    "kl_loss_type": ("k2",),
    "kl_loss_coef": (),
    "balance_batch": (False,),
    "pad_to_length": (True,),
    LORA: (lora.RANK,),
}
OF_CORRECTION: shipped.Varied = {
    "rollout_is": ("token",),
    "bypass_mode": (True,),
    **dict.fromkeys(("rollout_is_threshold", "rollout_is_batch_normalize", "loss_type"), ()),
    **dict.fromkeys(("rollout_rs", "rollout_rs_threshold", "rollout_rs_threshold_lower"), ()),
}
GRPO: dict[str, Any] = {"adv_estimator": "grpo"}
KL_LOSS: dict[str, Any] = {"use_kl_loss": True, "kl_loss_coef": 0.5}
PADDED = GRPO | {"pad_to_length": True, "use_remove_padding": True, "temperature": 0.7}
COMBINATIONS: tuple[Settings, ...] = (
    KL_LOSS | {LORA: lora.RANK},  # Beside a critic.
    PADDED | {SEQUENCE_PARALLEL: 2},
    PADDED | {"use_fused_kernels": True},
)
COMPANIONS: dict[str, Settings] = {
    "use_kl_in_reward": {"kl_coef": 0.5},
    "use_kl_loss": {"kl_loss_coef": 0.5},
    "kl_loss_type": KL_LOSS,
    LORA: GRPO | KL_LOSS,  # The reference then has its adapters off.
    "norm_adv_by_std_in_grpo": GRPO,
    "pad_to_length": PADDED,
    "loss_scale_factor": {"loss_agg_mode": "seq-mean-token-sum-norm"},
    SEQUENCE_PARALLEL: {"use_remove_padding": True},
}


def _constant(name: str, value: float) -> Field:
    return Field(name, lambda draw: torch.full((draw.recipe.rows,), value), axis="row")


def _options(sections: tuple[str, ...], varied: shipped.Varied) -> dict[str, Option]:
    """Of the settings that this release has."""
    paths = {name: path_of(name, sections) for name in varied}
    return {name: varying(default_of(path), varied[name]) for name, path in paths.items() if path}


def _takes(settings: Settings) -> bool:
    """Sequence parallelism needs packed rows, and the token baselines need the logits."""
    if settings["strategy"] not in LAYOUTS["strategy"]:
        return False
    if settings["use_fused_kernels"] and settings.get("adv_estimator") in claims.NEED_THE_LOGITS:
        return False
    loss = POLICY_LOSSES.get(settings.get("loss_mode", ""), UNKNOWN)
    if loss.row_advantages and settings["adv_estimator"] != "grpo":
        return False
    return bool(settings["use_remove_padding"] or settings[SEQUENCE_PARALLEL] == 1)


def laid_out() -> dict[str, Any]:
    """The fields of a Trainer that follow from its layout."""
    return {
        "least_ranks": lambda settings: min(settings[SEQUENCE_PARALLEL], 2),
        "sequence_parallel": lambda settings: settings[SEQUENCE_PARALLEL] > 1,
        "layouts": list(LAYOUTS),
        "takes": lambda settings: _takes({"use_fused_kernels": False, **settings}),
    }


def _step(
    loop: Loop,
    judged: Model,
    options: Mapping[str, Option],
    fixed: Settings,
    companions: Mapping[str, Settings],
    busy: Settings,
    **fields: Any,
) -> Target:
    sections = CRITIC_SECTIONS if judged == "critic" else ACTOR_SECTIONS
    trainer = Trainer(
        step=partial(take_step, loop, judged, sections, fixed),
        prepare=partial(prepare, loop),
        temperature=lambda settings: settings.get("temperature", 1.0),
        busy=busy,
        companions=companions,
        combinations=COMBINATIONS,
        lora=LORA,
        not_checked=NOT_CHECKED,
        **laid_out(),
    )
    return Target(
        **training(trainer) | fields,
        options=options,
        # Each prompt has as many samples, and verl refuses a batch that does not divide.
        domain=Domain(padding="right", dtype="float32", groups="equal", equal_parts=True),
        stand_ins=[generation.STAND_IN, *loop.stand_ins, *verl_workers.STAND_INS],
        location=loop.location,
    )


def actor_target(
    release: Release, fixed: Settings | None = None, loop: Loop | None = None
) -> Target:
    from verl.trainer.ppo.core_algos import ADV_ESTIMATOR_REGISTRY, POLICY_LOSS_REGISTRY

    losses = [name for name in POLICY_LOSS_REGISTRY if name not in BYPASS_LOSSES]
    known = {name: POLICY_LOSSES.get(name, UNKNOWN) for name in ["vanilla", *losses]}
    varied = {
        "adv_estimator": list(ADV_ESTIMATOR_REGISTRY),
        "loss_mode": losses,
        **modes(release, shipped.actor()),
        **{name: () for loss in known.values() for name in loss.varied},
        **OF_THE_ACTOR,
        **OF_REWARDS,
        **(OF_CORRECTION if release.at_least(0, 7) else {}),
        **LAYOUTS,
    }
    companions = {f"loss_mode={name}": GRPO | dict(loss.required) for name, loss in known.items()}
    busy = GRPO | KL_LOSS | {"temperature": 0.7}
    return _step(
        loop or release.pick(LOOPS),
        "actor",
        _options(ACTOR_SECTIONS, varied),
        fixed or {},
        COMPANIONS | companions,
        busy | {"entropy_coeff": 0.1},
        claims={
            "loss": Claim(
                partial(claims.loss, release), "the claims of its policy, KL and entropy targets"
            ),
            "advantages": Claim(
                partial(claims.estimate, "advantages"),
                "the claims of its advantage targets, on the rewards that the KL penalty leaves",
            ),
        },
        family=ROLLOUTS.having(
            _constant("greedy_rewards", generation.GREEDY_REWARD), _constant("second_rewards", 0.0)
        ),
        description="The actor's update, from the end of generation to the optimiser",
    )


def critic_target(
    release: Release, fixed: Settings | None = None, loop: Loop | None = None
) -> Target:
    layouts = {name: LAYOUTS[name] for name in LAYOUTS if name != "use_fused_kernels"}
    varied = {"cliprange_value": (0.05,), **modes(release, shipped.section("critic"))}
    return _step(
        loop or release.pick(LOOPS),
        "critic",
        _options(CRITIC_SECTIONS, {**varied, **OF_REWARDS, **layouts}),
        {"critic_warmup": 2, **(fixed or {})},  # The actor is not updated meanwhile.
        COMPANIONS,
        {},
        claims={
            "loss": terms.value_claim(release),
            "returns": Claim(
                lambda settings: claims.estimate("returns", {**settings, "adv_estimator": "gae"}),
                "the claim of verl/advantage/gae",
            ),
        },
        description="The critic's update, from the end of generation to the optimiser",
    )
