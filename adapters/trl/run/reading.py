"""Which targets a TRL config reaches, and with what."""

import json
from collections.abc import Iterator
from typing import Any

from rlparity.adapters.trl.claims import AGGREGATIONS
from rlparity.adapters.trl.run.parsing import (
    OF_THE_MACHINE,
    TRAINERS,
    completed,
    defaults_of,
    parse,
)
from rlparity.adapters.trl.run.sharding import Sharding, sharding_of
from rlparity.configs import Launch, Resolved, RunReader, RunShape, Setting, TargetUse, differing

OF_THE_LOSS = (
    r"beta|delta|epsilon\w*|loss_\w+|(sapo|vespo|entropy|discopop|vllm_importance|f_\w*divergence)_\w+"
    r"|scale_rewards|importance_sampling_level|use_bias_correction_kl|mask_truncated_completions"
    r"|top_entropy_quantile|off_policy_mask_threshold|multi_objective_aggregation|ld_alpha"
    r"|normalize_advantages|reward_clip_range|label_smoothing|use_weighting|use_adaptive_entropy"
    r"|(un)?desirable_weight|(cpo_)?alpha|simpo_gamma|lmbda|seq_kd|center_rewards_coefficient"
    r"|(assistant|completion)_only_loss|label_smoothing_factor|missing_eos_penalty"
    r"|distillation_\w+|iw_opd_\w+|use_uld_loss|xtoken_loss_type|num_loss_tokens_to_skip"
    r"|reward_weights|router_aux_loss_coef"
)
OF_THE_LAYOUT = (
    r"temperature|num_generations|use_vllm|steps_per_generation|use_liger_\w+|use_peft"
    r"|gradient_checkpointing|pad_to_multiple_of|cast_lm_head_to_fp32|sync_ref_model"
    r"|packing(_strategy)?|padding_free|precompute_ref_log_probs"
    r"|average_tokens_across_devices|neftune_noise_alpha"
    r"|use_(dora|rslora)|lora_(modules_to_save|target_parameters)|load_in_[48]bit"
)
CHOOSING = (
    "num_generations",
    "num_iterations",
    "max_completion_length",
    "use_vllm",
    "vllm_importance_sampling_correction",
    "assistant_only_loss",
    "use_uld_loss",
)
SHARDED = ("grpo", "dpo", "sft", "distillation")


def spell(key: str, value: Setting) -> list[str] | None:
    return None if value is None else [f"--{key}", *str(value).split()]


def _text(value: Any) -> Setting:
    if isinstance(value, list | tuple):
        return _text(value[0]) if len(value) == 1 else " ".join(map(str, value))
    is_plain = value is None or type(value) in (bool, int, float, str)
    return value if is_plain else json.dumps(value, default=str)


def read(launch: Launch) -> Resolved:
    parsed = parse(launch)
    sharding = sharding_of(launch, parsed)
    config = completed(parsed, sharding.processes)
    # What the config fills in by itself, it also fills in for the targets.
    defaults = {name: _text(value) for name, value in defaults_of(config).items()}
    own = {name: getattr(config, name) for name in parsed.given if name in defaults}
    own |= {name: parsed.written[name] for name in own if name in OF_THE_MACHINE}
    values = {k: _text(v) for k, v in parsed.written.items()} | defaults
    values |= {name: _text(value) for name, value in own.items()}
    is_known = len(sharding.processes) == 1
    shape = RunShape(
        group=getattr(config, "num_generations", None),
        ranks=sharding.processes[0],
        response=getattr(config, "max_completion_length", None),
        on_policy=parsed.trainer == "grpo" and _one_update(config),
    )
    functions = {"grpo": _of_grpo, "rloo": _of_rloo, "dpo": _of_dpo}.get(parsed.trainer)
    steps, remarks = _step(parsed.trainer, config, sharding, values)
    uses = [*steps, *(functions(config, values) if functions else ())]
    remarks += [f"{each}, which is not here: DDP ran instead" for each in sharding.unread]
    where = f"{sharding.name or 'DDP'} on {shape.ranks if is_known else 'several'} GPUs"
    of_the_launcher = ("num_processes", "accelerate_config", "nproc_per_node", "nnodes")
    return Resolved(
        values=values,
        given=parsed.given,
        changed=[key for key in differing(values, defaults) if key in parsed.given],
        uses=uses,
        shape=shape,
        understood=_in_words(parsed.trainer, config)
        | {"splitting": f"{where}, {config.gradient_accumulation_steps} micro-batches a step"},
        accounted=[*CHOOSING, *["loss_type"] * (parsed.trainer == "dpo")],
        extra=[key for key in parsed.unknown if key not in of_the_launcher],
        not_checked=remarks,
    )


def _step(
    trainer: str, config: Any, spread: Sharding, values: dict[str, Setting]
) -> tuple[list[TargetUse], list[str]]:
    """With what of the run it leaves out."""
    sharding, remarks = spread.name, []
    if sharding and trainer not in SHARDED:
        sharding, remarks = None, [f"{sharding} in this step: DDP ran instead"]
    attention = "eager" if values.get("attn_implementation") == "eager" else None
    instead: dict[str, Setting] = {"accelerate_config": sharding, "attn_implementation": attention}
    instead |= spread.of_fsdp1 if sharding else {}
    if trainer == "grpo":
        return [TargetUse("trl/step", instead | {"use_vllm": _is_corrected(config)})], remarks
    if values.get("packing") and values["packing_strategy"] == "wrapped":
        instead["packing_strategy"] = "bfd"
        remarks.append("wrapped packing, whose rows see each other by design: bfd ran instead")
    if "distillation_topk" in values:
        instead["distillation_topk"] = 5  # The tiny model has few words.
    if trainer == "gold" and config.use_uld_loss:
        trainer = "gold_uld"
        remarks.append("the teacher's own tokenizer: the student's ran in its place")
    if trainer == "sft" and config.assistant_only_loss:
        trainer = "sft_chat"
    elif trainer == "sft" and config.completion_only_loss is False:
        trainer = "sft_text"
    elif trainer == "sft":
        remarks.append("the data set's format, which is not read: prompts and completions ran")
    return [TargetUse(f"trl/step/{trainer}", instead)], remarks


def _one_update(config: Any) -> bool:
    lasts = config.steps_per_generation * config.num_iterations
    return bool(config.gradient_accumulation_steps % lasts == 0)


def _is_corrected(config: Any) -> bool:
    return bool(config.use_vllm and config.vllm_importance_sampling_correction)


def _of_grpo(config: Any, values: dict[str, Setting]) -> list[TargetUse]:
    """A function target's generation lasts one micro-batch, one step (None) or two steps."""
    lasts, step = config.steps_per_generation, config.gradient_accumulation_steps
    instead = {"steps_per_generation": None if lasts == step else 1 if lasts < step else 2}
    keys = {"epsilon_high": None} if values["epsilon_high"] is None else {}
    summed_first = config.multi_objective_aggregation == "sum_then_normalize"
    weights = {} if len(config.reward_weights or ()) == 2 else {"reward_weights": None}
    return [
        TargetUse(f"trl/grpo/{config.loss_type}", instead, keys),
        TargetUse(
            f"trl/advantage/{'grpo' if summed_first else 'normalize_then_sum'}", keys=weights
        ),
        *(_weighted("grpo", config) if summed_first else ()),
        *(TargetUse(f"trl/grpo/{name}") for name in _terms(config)),
    ]


def _weighted(trainer: str, config: Any) -> list[TargetUse]:
    has_two = len(config.reward_weights or ()) == 2
    return [TargetUse(f"trl/advantage/weighted_{trainer}")] * has_two


def _terms(config: Any) -> Iterator[str]:
    is_known = config.loss_type in AGGREGATIONS
    if config.beta and config.loss_type in ("dapo", "grpo"):
        yield "kl"
    if getattr(config, "entropy_coef", 0) and is_known:
        yield "entropy"
    if config.top_entropy_quantile < 1:
        yield "top_entropy_quantile"
    if config.off_policy_mask_threshold is not None:
        yield "off_policy_mask"
    if _is_corrected(config):
        yield "vllm_importance_sampling"


def _of_rloo(config: Any, _: dict[str, Setting]) -> list[TargetUse]:
    lasts_longer = config.steps_per_generation > config.gradient_accumulation_steps
    instead = {"steps_per_generation": 2 if lasts_longer else None}
    return [
        TargetUse("trl/rloo", instead),
        TargetUse("trl/advantage/rloo"),
        *_weighted("rloo", config),
    ]


def _of_dpo(config: Any, _: dict[str, Setting]) -> list[TargetUse]:
    return [TargetUse(f"trl/dpo/{name}") for name in config.loss_type]


def _in_words(trainer: str, config: Any) -> dict[str, str]:
    if trainer == "dpo":
        return {"estimator": f"none: DPO with {', '.join(config.loss_type)}, beta {config.beta}"}
    if trainer == "gmpo":
        return {"estimator": f"grpo, scale_rewards {config.scale_rewards}"}
    if trainer not in ("grpo", "rloo"):
        return {"estimator": f"none: {TRAINERS[trainer]}Trainer"}
    if trainer == "rloo":
        term = f"{config.beta} · k1 in the reward" if config.beta else "none"
        return {"estimator": "rloo", "aggregation": "a mean over completions", "KL term": term}
    return {
        "estimator": f"grpo, scale_rewards {config.scale_rewards}",
        "aggregation": f"{config.loss_type}: {AGGREGATIONS.get(config.loss_type, 'not known')}",
        "KL term": f"{config.beta} · k3 in the loss" if config.beta else "none",
    }


READER = RunReader(
    read=read,
    keys_of=lambda _, name: [name],
    spell=spell,
    of_the_loss=OF_THE_LOSS,
    of_the_layout=OF_THE_LAYOUT,
)
