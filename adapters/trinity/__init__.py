"""Trinity-RFT: every entry of its registries of losses, KL, entropy and advantage functions."""

from collections.abc import Callable
from functools import partial

from rlparity.adapters.declaring import in_signatures, reasons
from rlparity.adapters.trinity import targets
from rlparity.adapters.trinity.drivers import registries
from rlparity.adapters.trinity.eras import ERAS
from rlparity.adapters.trinity.run.reading import reader
from rlparity.adapters.trinity.step import targets as steps
from rlparity.api import Catalogue, Release, Target

BUILDERS = {
    "policy": targets.policy_target,
    "kl": targets.kl_target,
    "entropy": targets.entropy_target,
    "advantage": targets.advantage_target,
}
LEFT_OUT = reasons(
    {
        "it is counted from the step's rows": (
            "use_dynamic_bsz ppo_mini_batch_size ppo_micro_batch_size_per_gpu ngpus_trainer "
            "train_batch_size_usual train_batch_size_expert"
        ),
        "only the penalty on rewards adapts, and `trinity/kl_penalty` tries that": (
            "adaptive target_kl horizon"
        ),
        "it names a field of the data": "step_reward_key env_state_hash_key",
        "its two sides have defaults of their own, and those are varied": "GSPOLossFn(clip_range)",
    }
)
NOT_RUN = {
    "the Megatron and Tinker trainers": "they need GPUs or a service",
    "the verl_legacy trainer of 0.6": "it runs only beside verl below 0.8",
}


def catalogue(release: Release) -> Catalogue:
    era = release.pick(ERAS)
    entries = [(kind, name) for kind in BUILDERS for name in registries.names(kind)]
    left_out = {
        f"policy/{name}": reason
        for name in registries.names("policy")
        if (reason := targets.why_left_out(name))
    }
    builders: dict[str, Callable[[], Target]] = {
        f"trinity/{kind}/{name.lower()}": partial(BUILDERS[kind], era, name)
        for kind, name in entries
        if f"{kind}/{name}" not in left_out
    }
    builders["trinity/advantage/grpo/rank_penalty"] = targets.rank_penalty_target
    builders["trinity/advantage/rec/drop"] = targets.balanced_drop_target
    builders["trinity/kl_penalty"] = partial(targets.reward_penalty_target, era)
    builders |= {name: partial(build, era) for name, build in steps.BUILDERS.items()}
    registered = [f"{kind}/{name}" for kind, name in entries]
    return Catalogue(
        targets=builders,
        registered=registered,
        left_out=left_out | LEFT_OUT,
        settings=partial(in_signatures, beside="backend"),
        not_run=NOT_RUN,
        reader=reader(era),
    )
