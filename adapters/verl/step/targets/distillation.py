"""The actor's step under on-policy distillation."""

from dataclasses import replace
from functools import partial

from rlparity.adapters.declaring import varying
from rlparity.adapters.hardware.verl_sizes import SEQUENCE_PARALLEL
from rlparity.adapters.verl.drivers import shipped
from rlparity.adapters.verl.step import claims, teacher
from rlparity.adapters.verl.step.config import default_of
from rlparity.adapters.verl.step.targets.ppo import GRPO, OFF_THE_CPU, actor_target
from rlparity.adapters.verl.step.teacher import LOSS
from rlparity.api import Claim, Option, Release, Settings, Target
from rlparity.families.examples import TAUGHT

MODE, AS_A_REWARD = f"{LOSS}.loss_mode", f"{LOSS}.use_policy_gradient"
VARIED: shipped.Varied = {
    "loss_mode": ("k1", "k2", claims.TOP_K),
    "use_policy_gradient": (True,),
    "use_task_rewards": (False,),
    "distillation_loss_coef": (0.5,),
    "loss_max_clamp": (0.05,),
    "log_prob_min_clamp": (-3.0,),
    **dict.fromkeys(("topk", "clip_ratio", "clip_ratio_low", "clip_ratio_high"), ()),
}
OF_THE_ACTOR = ("use_remove_padding", "use_dynamic_bsz", "use_fused_kernels", SEQUENCE_PARALLEL)
"""These are varied here too. `verl/step` varies the rest."""
ON_FEW_WORDS = {MODE: claims.TOP_K, f"{LOSS}.topk": 5}


def distillation_target(release: Release) -> Target:
    actor = actor_target(release, {"distillation.enabled": True})
    trainer = actor.trainer
    assert trainer is not None
    options = {
        name: each if name in OF_THE_ACTOR else Option(each.default)
        for name, each in actor.options.items()
    }
    options |= {f"{LOSS}.{k}": varying(default_of(f"{LOSS}.{k}"), x) for k, x in VARIED.items()}
    options["loss_agg_mode"] = replace(options["loss_agg_mode"], values=["seq-mean-token-mean"])
    companions: dict[str, Settings] = {
        f"{MODE}=k1": {AS_A_REWARD: True},
        f"{MODE}={claims.TOP_K}": ON_FEW_WORDS,
        f"{LOSS}.log_prob_min_clamp": ON_FEW_WORDS,
    }

    def takes(settings: Settings) -> bool:
        return trainer.takes(settings) and (settings[MODE] != "k1" or settings[AS_A_REWARD])

    basis = "DistillationLossConfig's docstring; taken from its code: k3's cap, the top-k's floor"
    return replace(
        actor,
        trainer=replace(
            trainer,
            busy=ON_FEW_WORDS,
            companions={**trainer.companions, **companions},
            takes=takes,
            not_checked=(*OFF_THE_CPU, "several teachers, and a temperature other than 1"),
        ),
        claims={**actor.claims, "loss": Claim(partial(claims.distilled, release), basis)},
        options=options | {name: Option(value) for name, value in GRPO.items()},
        family=replace(actor.family, derived=TAUGHT.derived),
        stand_ins=[teacher.STAND_IN, *actor.stand_ins],
        requires={"distillation.enabled": True, **GRPO},
        covers=[f"distillation/{name}" for name in VARIED["loss_mode"]],
        description="The actor's update with a teacher, from generation to the optimiser",
    )
