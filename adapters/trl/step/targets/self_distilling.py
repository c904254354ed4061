"""The steps of the trainers whose teacher is the model itself, shown more than the prompt."""

from collections.abc import Callable
from dataclasses import replace

from rlparity.adapters.data_rows import ROWS
from rlparity.adapters.trl.drivers.configs import Algorithm
from rlparity.adapters.trl.step import generating, generation
from rlparity.adapters.trl.step.claims import generating as claims
from rlparity.adapters.trl.step.targets.declaring import Varied, options_of, step_target
from rlparity.adapters.trl.step.targets.generating import GIVEN, TEACHER, TEMPERED
from rlparity.adapters.trl.step.targets.grpo import IN_GROUPS
from rlparity.api import Claim, Option, Release, Settings, Target
from rlparity.families.examples import SELF_TAUGHT, TAUGHT

NOTHING_MORE = "what the teacher is shown beside the prompt, which is empty"
NOT_CHECKED = ("a teacher that follows the student, or that is on a server",)
FROM_CODE = "taken from its code: the mean over rows, and that the top words are the student's"
SHARED: Varied = {
    "temperature": [0.7],
    "distillation_mode": ["sampled_token", "full_logits", "topk_logits"],
    "distillation_alpha": [0.0, 0.5, 1.0],
    "distillation_add_tail": [True],
    "distillation_is_clip": [None, 1.1],
}
FEW_WORDS = {"distillation_topk": Option(5)}
"""SDFT's 100 are more than the tiny model has, and SDPO has no default."""
COMPANIONS: dict[str, Settings] = {
    "distillation_mode=sampled_token": {"distillation_alpha": 1.0},
    "distillation_alpha": {"distillation_mode": "topk_logits"},
    "distillation_add_tail": {"distillation_mode": "topk_logits"},
}


def _samples_only_the_reverse_kl(settings: Settings) -> bool:
    is_sampled = settings["distillation_mode"] == "sampled_token"
    return bool(not is_sampled or settings["distillation_alpha"] == 1)


def sdft(algorithm: Algorithm) -> Target:
    return step_target(
        algorithm,
        generating.sdft,
        {"loss": Claim(claims.self_distillation, f"the docstring of SDFTConfig; {FROM_CODE}")},
        options_of(algorithm, SHARED | {"num_loss_tokens_to_skip": [2]}) | FEW_WORDS,
        TEMPERED | {"companions": COMPANIONS, "takes": _samples_only_the_reverse_kl},
        stand_ins=(GIVEN, TEACHER, NOTHING_MORE),
        not_checked=NOT_CHECKED,
        family=TAUGHT,
        domain=ROWS,
        description="SDFTTrainer.train(), from the end of generation to the optimiser",
    )


def sdpo(algorithm: Algorithm) -> Target:
    of_the_policy: Varied = {
        "loss_type": ["grpo", "bnpo", "dr_grpo"],
        "beta": [0.5],
        "epsilon": [0.1],
        "epsilon_high": [0.28],
        "max_completion_length": [1024],
        "importance_sampling_level": ["sequence"],
        "scale_rewards": ["batch", "none"],
        "mask_truncated_completions": [True],
    }
    varied: Varied = {
        "distillation_weight": [0.0, 0.5],
        "success_reward_threshold": [0.0],
        "dont_reprompt_on_self_success": [False],
    }
    mixed: dict[str, Settings] = {name: {"distillation_weight": 0.5} for name in of_the_policy}
    mixed["max_completion_length"] = {"distillation_weight": 0.5, "loss_type": "dr_grpo"}
    basis = "the docstring of SDPOConfig"
    return step_target(
        algorithm,
        generating.sdpo,
        {
            "loss": Claim(claims.sdpo, f"{basis}; {FROM_CODE}"),
            "advantages": Claim(claims.advantages, f"{basis}; taken from its code: eps"),
            "demonstrated": Claim(claims.demonstrated, basis),
            "mask": Claim(claims.mask, f"{basis}; taken from its code: {claims.PAD_FINISHES}"),
        },
        options_of(algorithm, SHARED | varied | of_the_policy) | FEW_WORDS,
        TEMPERED | {"companions": COMPANIONS | mixed, "takes": _samples_only_the_reverse_kl},
        stand_ins=(GIVEN, generation.GIVEN_REWARDS, TEACHER, NOTHING_MORE),
        not_checked=(*NOT_CHECKED, "feedback from an environment"),
        family=SELF_TAUGHT,
        domain=replace(IN_GROUPS, holes=False, empty_rows=False),
        description="SDPOTrainer.train(), from the end of generation to the optimiser",
    )


def builders(release: Release) -> dict[str, tuple[str, Callable[[Algorithm], Target]]]:
    """Before 1.6 both were another design."""
    return {"sdft": ("SDFT", sdft), "sdpo": ("SDPO", sdpo)} if release.at_least(1, 6) else {}
