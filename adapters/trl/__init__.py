"""TRL: its real GRPO, RLOO and DPO trainers, on a tiny random model."""

from collections.abc import Callable
from functools import partial

from rlparity.adapters.trl.drivers.configs import Algorithm
from rlparity.adapters.trl.run.reading import READER
from rlparity.adapters.trl.step.targets import grpo_step
from rlparity.adapters.trl.targets import advantages, policy, preference
from rlparity.api import Catalogue, Release, Target

LEFT_OUT = {
    "AsyncGRPOTrainer": "it starts rollout workers that need a vLLM server",
    "DistillationTrainer": "its loss needs a teacher's whole distribution, not sampled tokens",
    "KTOTrainer": "it needs unpaired labels and mismatched completions, which the batches lack",
    "RewardTrainer": "it trains a reward model, not a policy",
    "SFTTrainer": "its loss is computed inside the model, which is a stand-in here",
}
SFT_FROM_LOGITS = "in this release it is computed from the logits, and the batch gives log-probs"


def catalogue(release: Release) -> Catalogue:
    import trl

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
        "advantage/rloo": partial(advantages.rloo, rloo),
        "rloo": partial(policy.rloo, rloo),
        **{f"dpo/{name}": partial(preference.loss_type, name, dpo) for name in dpo_types},
    }
    trainers = [name for name in dir(trl) if name.endswith("Trainer")]
    left_out = {name: reason for name, reason in LEFT_OUT.items() if name in trainers}
    if "entropy_coef" in grpo.fields:
        targets["grpo/entropy"] = partial(policy.entropy, grpo)
    if not preference.fused(dpo):
        del targets["dpo/sft"]
        left_out["DPO loss_type=sft"] = SFT_FROM_LOGITS
    targets["step"] = partial(grpo_step, grpo)
    return Catalogue(
        targets={f"trl/{name}": build for name, build in targets.items()},
        registered=[
            *trainers,
            *(f"GRPO loss_type={name}" for name in grpo_types),
            *(f"DPO loss_type={name}" for name in dpo_types),
        ],
        left_out=left_out,
        reader=READER,
    )
