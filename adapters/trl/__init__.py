"""TRL: its real trainers, on a tiny random model."""

from collections.abc import Callable
from functools import partial

from rlparity.adapters.hardware import quick_accelerate
from rlparity.adapters.trl.drivers.configs import Algorithm, trainers_offered, why_not_imported
from rlparity.adapters.trl.drivers.head import runs_on_a_cpu
from rlparity.adapters.trl.run.reading import READER
from rlparity.adapters.trl.step.targets import generating, on_data, self_distilling
from rlparity.adapters.trl.step.targets.grpo import grpo_step
from rlparity.adapters.trl.targets import advantages, coverage, head, policy, preference
from rlparity.api import Catalogue, Release, Target

NEEDS_A_SERVER = "it starts workers that need a vLLM server"
LEFT_OUT = dict.fromkeys(
    ["AsyncGRPOTrainer", "HarnessAsyncGRPOTrainer", "AsyncDistillationTrainer"], NEEDS_A_SERVER
)
NO_DRIVER = "it is experimental, and the adapter has no step for it"
OPTIONAL = ("gold", "gold_uld", "iw_opd", "sdft", "sdpo")


def catalogue(release: Release) -> Catalogue:
    import trl

    quick_accelerate.install()
    grpo, rloo, dpo = (Algorithm(name, release) for name in ("GRPO", "RLOO", "DPO"))
    grpo_types, dpo_types = grpo.loss_types(), dpo.loss_types()
    targets: dict[str, Callable[[], Target]] = {
        **{f"grpo/{name}": partial(policy.loss_type, name, grpo) for name in grpo_types},
        "grpo/gspo": partial(policy.gspo, grpo),
        "grpo/kl": partial(policy.kl, grpo),
        "grpo/top_entropy_quantile": partial(policy.top_entropy, grpo),
        "grpo/off_policy_mask": partial(policy.off_policy_mask, grpo),
        "grpo/vllm_importance_sampling": partial(policy.vllm_correction, grpo),
        "advantage/grpo": partial(advantages.grpo, grpo),
        "advantage/normalize_then_sum": partial(advantages.normalize_then_sum, grpo),
        "advantage/unscored": partial(advantages.unscored, grpo),
        "advantage/rloo": partial(advantages.rloo, rloo),
        "advantage/weighted_grpo": partial(advantages.weighted, grpo),
        "advantage/weighted_rloo": partial(advantages.weighted, rloo),
        "rloo": partial(policy.rloo, rloo),
        **{f"dpo/{name}": partial(preference.loss_type, name, dpo) for name in dpo_types},
        "dpo/several": partial(preference.several_at_once, dpo),
    }
    trainers = trainers_offered()
    left_out = {name: LEFT_OUT.get(name, NO_DRIVER) for name in trainers if name not in dir(trl)}
    left_out |= {name: LEFT_OUT[name] for name in trainers if name in LEFT_OUT}
    if "entropy_coef" in grpo.fields:
        targets["grpo/entropy"] = partial(policy.entropy, grpo)
    if "use_adaptive_entropy" in grpo.fields:
        targets["grpo/adaptive_entropy"] = partial(policy.adaptive_entropy, grpo)
    if not preference.fused(dpo):
        del targets["dpo/sft"]
    if runs_on_a_cpu():
        targets["head"] = head.fused_head
    targets["step"] = partial(grpo_step, grpo)
    steps = on_data.BUILDERS | generating.BUILDERS | self_distilling.builders(release)
    for name, (algorithm, build) in steps.items():
        # Until it became stable, DistillationTrainer was another design.
        if f"{algorithm}Trainer" not in (dir(trl) if name == "distillation" else trainers):
            continue
        if name in OPTIONAL and (reason := why_not_imported(algorithm)):
            left_out[f"{algorithm}Trainer"] = reason
        else:
            targets[f"step/{name}"] = partial(build, Algorithm(algorithm, release))
    # A teacher on a server was a setting of DistillationTrainer before it got its own.
    for each in ("Distillation", "ServerDistillation"):
        if f"{each}Trainer" in trainers:
            build = partial(generating.server_distillation, Algorithm(each, release))
            targets["step/server_distillation"] = build
    return Catalogue(
        targets={f"trl/{name}": build for name, build in targets.items()},
        registered=[
            *trainers,
            *(f"GRPO loss_type={name}" for name in grpo_types),
            *(f"DPO loss_type={name}" for name in dpo_types),
        ],
        left_out=left_out | coverage.LEFT_OUT,
        settings=coverage.offered,
        reader=READER,
    )
