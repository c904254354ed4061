"""OpenRLHF: its real trainers and experience maker, set up by its own command line."""

from collections.abc import Callable
from functools import partial

from rlparity.adapters.openrlhf import claims
from rlparity.adapters.openrlhf.drivers.flags import Flags
from rlparity.adapters.openrlhf.drivers.loading import load
from rlparity.adapters.openrlhf.run.reading import reader
from rlparity.adapters.openrlhf.step.targets import on_data, ppo
from rlparity.adapters.openrlhf.targets import advantages, coverage, fitting, functions, policy
from rlparity.api import Catalogue, Release, Target

BUILDERS: dict[str, Callable[[Flags], Target]] = {
    "policy/ppo": policy.ppo,
    "policy/gspo": policy.gspo,
    **{f"correction/{k}": partial(policy.ratio_correction, k) for k in claims.RATIO_SCHEMES},
    "correction/gspo": policy.gspo_correction,
    "kl/loss": policy.kl_loss,
    "kl/estimate": functions.kl_estimate,
    "kl/adaptive": advantages.adaptive_kl,
    "entropy": policy.entropy,
    "value": fitting.value,
    "sft": fitting.sft,
    "dpo": partial(fitting.preference, False),
    "ipo": partial(fitting.preference, True),
    "gptlm": functions.language_model,
    "reward/pairwise": functions.reward_model("PairWiseLoss"),
    "reward/logexp": functions.reward_model("LogExpLoss"),
    "utils/masked_mean": functions.masked_mean,
    "utils/masked_normalize": functions.masked_normalize,
    "utils/log_probs_from_logits": functions.log_probs,
    "utils/compute_entropy": functions.logit_entropy,
}
# Flags whose choices are its registries, by their names in the coverage list.
REGISTRIES = {
    "policy_loss_type": "actor.policy_loss_type",
    "kl.estimator": "algo.kl.estimator",
    "advantage.estimator": "algo.advantage.estimator",
    "is_correction_type": "algo.advantage.is_correction_type",
    "is_correction_gating": "algo.advantage.is_correction_gating",
}


def catalogue(release: Release) -> Catalogue:
    flags, builders = Flags(release), dict(BUILDERS)
    choices: dict[str, list[str]] = {
        name: action.choices if (action := flags.action(flag)) else []
        for name, flag in REGISTRIES.items()
    }
    for name in choices["advantage.estimator"]:
        builders[f"advantage/{name}"] = partial(advantages.estimator, name)
    for name in choices["policy_loss_type"]:
        builders.setdefault(f"policy/{name}", partial(policy.unknown, name))
    for name in choices["is_correction_gating"]:
        if name in claims.DIVERGENCE_GATES:
            builders[f"correction/{name}"] = partial(policy.divergence_correction, name)
    if not flags.flat:
        builders["advantage/overlong"] = advantages.overlong
    builders |= {"step": ppo.actor, "step/critic": ppo.critic, **on_data.BUILDERS}
    classes = [name for name in vars(load("models.loss")) if name.endswith("Loss")]
    return Catalogue(
        targets={f"openrlhf/{name}": partial(build, flags) for name, build in builders.items()},
        registered=[*classes, *(f"{key}={name}" for key in choices for name in choices[key])],
        left_out=coverage.LEFT_OUT,
        settings=partial(coverage.offered, flags),
        not_run=coverage.NOT_RUN,
        reader=reader(flags),
    )
