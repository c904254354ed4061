"""The settings that bear on the updates of TRL's trainers."""

import re
from collections.abc import Iterator, Mapping

from rlparity.adapters.declaring import reasons
from rlparity.adapters.trl.drivers.configs import class_of
from rlparity.adapters.trl.step.training import LIMITS, TIGHT
from rlparity.api import Offered, Target

# Whatever else a config adds to those of `transformers` is listed, so a new field shows by itself.
BESIDE_THE_LOSS = re.compile(
    r"_\w+|\w*model_(init_kwargs|name_or_path|revision|server_url)|(chat_template|dataset)_\w+"
    r"|vllm_(?!importance)\w+|(log|num_completions)_\w+|\w*generation_(kwargs|batch_size)"
    r"|top_[kp]|min_p|repetition_penalty|cache_implementation|use_transformers_\w+|transformers_\w+"
    r"|ds3_gather_for_generation|shuffle_dataset|disable_dropout|trust_remote_code|(eos|pad)_token"
    r"|num_generations(_eval)?|\w*eval\w*|activation_offloading|precompute_ref_batch_size"
    r"|(wandb|diagnostics)_\w+|callbacks|reward_model_path|teacher_tokenizer_name_or_path"
)
LEFT_OUT = reasons(
    {
        "the tiny model has no experts": "router_aux_loss_coef",
        "the tiny model is a decoder": (
            "is_encoder_decoder CPOConfig.max_completion_length ORPOConfig.max_completion_length"
        ),
        "it acts between updates": (
            "sync_ref_model ref_model_mixup_alpha ref_model_sync_steps teacher_update_rate "
            "teacher_sync_steps"
        ),
        "a step's second update sets it": "num_iterations",
        "the completions are given": (
            "use_vllm max_new_tokens max_tool_calling_iterations generate_from_teacher seq_kd "
            "OnlineDPOConfig.temperature GKDConfig.temperature RLOOConfig.max_completion_length "
            "DistillationConfig.max_completion_length"
        ),
        "every completion has its eos": "missing_eos_penalty",
        "one function gives the rewards": (
            "OnlineDPOConfig.reward_weights SDPOConfig.reward_weights"
        ),
        "one generation is one step here": "steps_per_generation",
        "the teacher is the reference model": "teacher_model_kind use_teacher_server",
        "the teacher has the student's tokenizer": (
            "xtoken_loss_type xtoken_projection_matrix_path xtoken_temperature xtoken_vocab_topk "
            "xtoken_dynamic_scaling xtoken_uncommon_topk xtoken_kl_weight xtoken_ce_scale "
            "uld_hybrid_unmatched_weight"
        ),
        "it only keeps a quotient finite": "iw_opd_epsilon",
        "no batch's entropy is near its default, so it is 1.5": "entropy_target",
        "it only fills masked slots": "padding_value",
        "it takes no other value": "ServerDistillationConfig.reverse_kl_top_1_mode",
        "the tiny model has few words, so it is 5": "distillation_topk",
        "its other value is deprecated": "truncation_mode",
        "it is deprecated": "vllm_importance_sampling_cap",
        "the teacher is shown nothing but the prompt": (
            "use_privileged_context privileged_context_column teacher_prompt_template "
            "max_reprompt_len reprompt_template solution_template feedback_template "
            "include_environment_feedback environment_feedback_only_without_solution "
            "remove_thinking_from_demonstration use_successful_as_teacher"
        ),
    }
)


def offered(targets: Mapping[str, Target]) -> Iterator[Offered]:
    from transformers import TrainingArguments

    def trainer_of(id: str) -> str:
        covered = (each for each in targets[id].covers if each.endswith("Trainer"))
        return next(covered, "GRPOTrainer").removesuffix("Trainer")

    trainers = dict.fromkeys(map(trainer_of, targets))
    configs = {trainer: class_of(trainer, "Config") for trainer in trainers}
    for trainer, config in configs.items():
        own = [id for id in targets if trainer_of(id) == trainer]
        # What it inherits is left out only where another of these configs lists it.
        bases = [TrainingArguments, *(b for b in config.__mro__[1:] if b in configs.values())]
        inherited = {name for base in bases for name in base.__dataclass_fields__}
        for name in config.__dataclass_fields__:
            if name not in inherited and not BESIDE_THE_LOSS.fullmatch(name):
                yield Offered(f"{trainer}Config.{name}", name, own)
                if name in LIMITS:
                    unset = [id for id in own if name not in targets[id].options]
                    yield Offered(f"{trainer}Config.{name}", TIGHT, unset)
