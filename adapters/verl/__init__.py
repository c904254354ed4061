"""verl: its policy losses and advantage estimators, and the terms and corrections around them."""

import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

from rlparity.adapters.verl.claims.correction import BYPASS_LOSSES
from rlparity.adapters.verl.run.reading import reader
from rlparity.adapters.verl.step.supervised import ON_AN_ENGINE
from rlparity.adapters.verl.step.targets import distillation, supervised
from rlparity.adapters.verl.step.targets import ppo as steps
from rlparity.adapters.verl.step.trainers import ENGINE_BY_CHOICE, ENGINE_CHOSEN
from rlparity.adapters.verl.targets import advantages, correction, coverage, heads, policy, terms
from rlparity.api import Catalogue, Release, Target

Builder = Callable[[Release], Target]
Eras = dict[tuple[int, ...], Builder | None]


def _on_the_engine(build: Callable[..., Target]) -> Eras:
    return {
        first: partial(build, fixed=ENGINE_CHOSEN, loop=loop) if loop else None
        for first, loop in ENGINE_BY_CHOICE.items()
    }


# By id, the builder from each release on; None where the code has gone.
OTHER_TARGETS: dict[str, Eras] = {
    "aggregation": {(0, 7): terms.aggregation_target},
    "kl/estimate": {(0, 5): terms.kl_estimate_target, (0, 7): None},
    "kl/loss": {(0, 7): terms.kl_loss_target},
    "kl/reward": {(0, 5): terms.kl_reward_target},
    "kl/adaptive": {(0, 5): terms.adaptive_kl_target},
    "entropy": {(0, 7): terms.entropy_target},
    "entropy/logits": {(0, 5): terms.logits_entropy_target},
    "value": {(0, 5): terms.value_target},
    "sft": {(0, 7): terms.sft_target},
    "distillation": {(0, 8): terms.distillation_target},
    "rollout_correction/weights": {
        (0, 6): correction.mismatch_weights_target,
        (0, 6, 1): correction.weights_target,
    },
    "rollout_correction/ratio_rejection": {(0, 6, 1): correction.ratio_rejection_target},
    "rollout_correction/divergence_rejection": {(0, 7, 1): correction.divergence_rejection_target},
    "rollout_correction/policy": {(0, 7): correction.corrected_policy_target},
    "step": {(0, 5): steps.actor_target},
    "step/critic": {(0, 5): steps.critic_target},
    "step/engine": _on_the_engine(steps.actor_target),
    "step/engine/critic": _on_the_engine(steps.critic_target),
    "step/sft": {(0, 5): supervised.sft_target},
    "step/engine/sft": {(0, 6): partial(supervised.sft_target, era=ON_AN_ENGINE), (0, 7): None},
    "step/distillation": {(0, 9): distillation.distillation_target},
    "head/torch": {(0, 5): heads.in_torch},
    "head/triton": {(0, 5): heads.in_triton},
}
# What a config can switch on besides the registries' entries, with the first release that has it.
UNREGISTERED = {
    "kl_loss": (0, 5),
    "kl_in_reward": (0, 5),
    "entropy": (0, 5),
    "value_loss": (0, 5),
    "sft_loss": (0, 5),
    "pf_ppo": (0, 5),
    "fused_head/torch": (0, 5),
    "fused_head/triton": (0, 5),
    "rollout_correction": (0, 6),
}
LEFT_OUT = {
    "fused_head/triton": "Triton is not installed",
    "pf_ppo": "it resamples the batch's rows at random, and computes no loss or advantage",
    "use_pf_ppo": "it resamples the batch's rows at random",
    "use_prefix_grouper": "it needs `prefix_grouper`, a package that verl does not require",
    "distillation/k1": "it is allowed only as a reward, in a step, which is run from 0.9",
    "distillation/forward_kl_topk": "it is computed inside a step, which is run from 0.9",
}


def _distillation_losses() -> list[str]:
    try:
        from verl.trainer.distillation.losses import DISTILLATION_LOSS_REGISTRY
    except ImportError:
        # Before 0.8 there is none. After that, verl/distillation reports the error.
        return []
    return [f"distillation/{name}" for name in DISTILLATION_LOSS_REGISTRY]


def catalogue(release: Release) -> Catalogue:
    from verl.trainer.ppo.core_algos import ADV_ESTIMATOR_REGISTRY, POLICY_LOSS_REGISTRY

    builders: dict[str, Callable[[], Target]] = {}
    # The default loss comes first; in 0.5 it is outside the registry.
    for name in dict.fromkeys(["vanilla", *POLICY_LOSS_REGISTRY]):
        build = correction.bypass_target if name in BYPASS_LOSSES else policy.policy_target
        builders[f"policy/{name}"] = partial(build, release, name)
    for name in ADV_ESTIMATOR_REGISTRY:
        builders[f"advantage/{name}"] = partial(advantages.advantage_target, name)
    registered = [
        *builders,
        *(name for name, first in UNREGISTERED.items() if release.at_least(*first)),
        *_distillation_losses(),
    ]
    for name, eras in OTHER_TARGETS.items():
        if builder := release.pick({(0, 5): None, **eras}):
            builders[name] = partial(builder, release)
    if not (find_spec("triton") and "TRITON_INTERPRET" in os.environ):
        del builders["head/triton"]
    return Catalogue(
        targets={f"verl/{name}".lower(): builder for name, builder in builders.items()},
        registered=registered,
        left_out=LEFT_OUT,
        settings=coverage.offered,
        not_run=coverage.NOT_RUN,
        reader=reader(release),
    )
