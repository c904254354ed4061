"""GRPOTrainer's training step, with the settings to try."""

from functools import partial
from operator import itemgetter

from rlparity.adapters.trl.drivers.configs import Algorithm
from rlparity.adapters.trl.drivers.trainers import filled_in_cispo_cap
from rlparity.adapters.trl.step import generating, generation
from rlparity.adapters.trl.step.claims import generating as claims
from rlparity.adapters.trl.step.targets.declaring import (
    FSDP,
    ZERO,
    Varied,
    options_of,
    sharded,
    step_target,
)
from rlparity.adapters.trl.step.training import PEFT
from rlparity.api import Claim, Domain, Option, Settings, Target

BASIS = "the docstring of GRPOConfig"
NOT_CHECKED = (
    "steps_per_generation: one generation is one step here, and the `grpo/` targets vary it",
    "bnpo and top_entropy_quantile over several micro-batches: each is defined within one",
    "adaptive entropy and sync_ref_model: they act over many steps",
)
# Each prompt is sampled equally often, and a generation is cut into equal parts.
IN_GROUPS = Domain(padding="right", groups="equal", min_group=2, equal_parts=True, dtype="float32")
# These keep their defaults here. The function targets vary them.
READ_BY_CLAIMS = (
    "epsilon",
    "epsilon_high",
    "delta",
    "sapo_temperature_pos",
    "sapo_temperature_neg",
    "vespo_k_pos",
    "vespo_lambda_pos",
    "vespo_k_neg",
    "vespo_lambda_neg",
    "max_completion_length",
    "vllm_importance_sampling_clip_max",
    "vllm_importance_sampling_clip_min",
    "vllm_importance_sampling_cap",
)
# Liger's loss gets only what the trainer hands on, and no function target sees that.
HANDED_TO_LIGER: Varied = {
    "epsilon": [0.1],
    "epsilon_high": [0.05],
    "delta": [1.15],
    "sapo_temperature_pos": [3.0],
    "sapo_temperature_neg": [3.0],
    "vespo_k_pos": [1.0],
    "vespo_lambda_neg": [1.0],
}
COMPANIONS: dict[str, Settings] = {
    "sapo_temperature_pos": {"loss_type": "sapo"},
    "sapo_temperature_neg": {"loss_type": "sapo"},
    "vespo_k_pos": {"loss_type": "vespo"},
    "vespo_lambda_neg": {"loss_type": "vespo"},
    "loss_type=luspo": {"importance_sampling_level": "sequence"},
    "delta": {"epsilon": 0.1},  # It must lie above 1 + epsilon.
    "use_bias_correction_kl": {"beta": 0.5},
    PEFT: {"beta": 0.5},  # The reference is then the model with its adapters off.
    "vllm_importance_sampling_mode": {"use_vllm": True},
    "vllm_importance_sampling_correction": {"use_vllm": True},
}


def options(grpo: Algorithm) -> dict[str, Option]:
    varied: Varied = {
        "loss_type": grpo.loss_types(),
        "importance_sampling_level": ["token", "sequence"],
        "scale_rewards": ["group", "batch", "none"],
        "temperature": [0.7],
        "beta": [0.5],
        "use_bias_correction_kl": [False, True],
        "entropy_coef": [0.5],
        "mask_truncated_completions": [True],
        "top_entropy_quantile": [0.2],
        "use_vllm": [True],
        "vllm_importance_sampling_mode": ["token_truncate"],
        "vllm_importance_sampling_correction": [False],
        "gradient_checkpointing": [False, True],
        "pad_to_multiple_of": [8],
        "cast_lm_head_to_fp32": [True],
        **dict.fromkeys(READ_BY_CLAIMS, ()),
        **(HANDED_TO_LIGER if grpo.has_a_liger_loss else {}),
    }
    # An argument of `model_init_kwargs`. Left unset, transformers chooses sdpa.
    attention = {"attn_implementation": Option(None, ["eager"])}
    return options_of(grpo, varied) | attention | sharded([*FSDP, *ZERO])


def takes(settings: Settings) -> bool:
    """VESPO has a sequence's weight of its own, and refuses another."""
    by_sequence = settings["importance_sampling_level"] == "sequence" or (
        settings["use_vllm"] and settings["vllm_importance_sampling_mode"].startswith("sequence")
    )
    return not (settings["loss_type"] == "vespo" and by_sequence)


def grpo_step(grpo: Algorithm) -> Target:
    offered = options(grpo)
    busy = {"temperature": 0.7, "beta": 0.5, "entropy_coef": 0.5}
    cispo_cap = filled_in_cispo_cap()
    scoring = "trainer/grpo_trainer.py, GRPOTrainer._generate_and_score_completions"
    claimed = {
        "loss": Claim(partial(claims.loss, cispo_cap), BASIS),
        "advantages": Claim(
            claims.advantages, f"{BASIS}; taken from its code: eps", location=scoring
        ),
        "mask": Claim(
            claims.mask,
            f"{BASIS}; taken from its code: {claims.PAD_FINISHES}",
            location=scoring,
        ),
    }
    return step_target(
        grpo,
        partial(generating.grpo, "GRPO"),
        claimed,
        offered,
        {
            "temperature": itemgetter("temperature"),
            "busy": {name: value for name, value in busy.items() if name in offered},
            "companions": COMPANIONS,
            "takes": takes,
        },
        stand_ins=generation.STAND_INS,
        not_checked=NOT_CHECKED,
        covers=[f"GRPO loss_type={name}" for name in grpo.loss_types()],
        domain=IN_GROUPS,
        description="GRPOTrainer.train(), from the end of generation to the optimiser",
    )
