"""Which code is mutated, and which of an upstream's own tests are run beside the harness."""

from fnmatch import fnmatchcase

LOSS_CODE = {
    "torchrl": ["torchrl/objectives/*"],
    "verl": [
        "verl/trainer/ppo/core_algos.py",
        "verl/trainer/ppo/ray_trainer.py",
        "verl/trainer/ppo/rollout_corr_helper.py",
        "verl/trainer/distillation/losses.py",
        "verl/utils/groupwise.py",
        "verl/utils/torch_functional.py",
        "verl/workers/utils/losses.py",
        "verl/workers/utils/padding.py",
    ],
    "prime-rl": ["prime_rl/trainer/rl/loss.py", "prime_rl/orchestrator/algo/*"],
    "trinity": [
        "trinity/algorithm/*_fn/*",
        "trinity/algorithm/utils.py",
        "trinity/trainer/verl/losses.py",
    ],
    "trl": ["trl/trainer/*_trainer.py", "trl/trainer/utils.py"],
    "openrlhf": [
        "openrlhf/models/loss.py",
        "openrlhf/models/utils.py",
        "openrlhf/trainer/*",
        "openrlhf/utils/loss_utils.py",
    ],
}
"""Of these modules, every function is mutated that a target executes and that is not below."""
ENGINE_CODE = {
    "verl": [
        "verl/trainer/distillation/fsdp/*",
        "verl/trainer/ppo/v1/*",
        "verl/utils/seqlen_balancing.py",
        "verl/utils/ulysses.py",
        "verl/workers/engine/base.py",
        "verl/workers/engine/fsdp/transformer_impl.py",
        "verl/workers/engine/utils.py",
        "verl/workers/engine_workers.py",
    ],
    "prime-rl": ["prime_rl/trainer/batch.py", "prime_rl/trainer/rl/*", "prime_rl/trainer/sft/*"],
    "trinity": ["trinity/trainer/verl/*"],
    "trl": ["trl/experimental/*_trainer.py", "trl/experimental/*/loss_utils.py"],
    "openrlhf": [
        "openrlhf/models/*",
        "openrlhf/utils/deepspeed/deepspeed.py",
        "openrlhf/utils/seqlen_balancing.py",
    ],
}
"""And of these, which only the steps run."""

NOT_LOSS_CODE = """
    __init__ __post_init__ __getattr__ __setattr__ default_args default_value_kwargs
    *_keys _maybe_add_or_extend_key convert_to_functional *parameters _make_meta_params _make_vmap
    _clear_weakrefs _erase_cache _updater_check_forward_prehook register_coeff_buffer
    *value_estimator get_value_estimator_entry _ensure_builtin_* _coerce_value_type
    _prepare_value_estimator_kwargs for_loss _check_int _check_positive_int reset_stats *_device
    _send_telemetry redact_secrets save_logs_and_checkpoints _prepare_dataset _generate
    create_model_from_path add_fused_lm_head disable_dropout_in_model get_callable_name
    is_async_callable *split_pixel_values_by_grid
    _build_*config _build_*module _build_*optimizer _build_lr_scheduler _build_replay_buffer
    build_verl_config _resolve_dc_type _inject_targets _deep_merge _normalize_trainer_config
    _strip_incompatible_engine_keys _map_optimizer_name_fsdp init initialize init_model* _init_*
    _setup _setup_distributed setup_distributed setup_ring_attn setup_packer setup_token_exporter
    _ds_init_* get_ds_* get_llm_for_sequence_regression load_valuehead_model patch_verl_engine
    _maybe_patch_* _context_switch to *_checkpoint *_profiling
""".split()  # noqa: SIM905
"""Functions that build and configure things, choose a device, or generate and save."""

OWN_TESTS = {
    "verl": [
        "tests/trainer/ppo/test_core_algos_on_cpu.py",
        "tests/trainer/ppo/test_dynamic_policy_losses_on_cpu.py",
        "tests/trainer/ppo/test_loss_aggregation_on_cpu.py",
        "tests/trainer/ppo/test_reinforce_pp_multiturn_on_cpu.py",
        "tests/trainer/ppo/test_rollout_corr.py",
        "tests/trainer/ppo/test_rollout_corr_integration.py",
        "tests/trainer/ppo/test_value_loss_normalization_on_cpu.py",
        "tests/trainer/test_multi_trajectories_advantage_on_cpu.py",
    ],
    "prime-rl": [
        "tests/unit/orchestrator/test_advantage.py",
        "tests/unit/orchestrator/test_algorithms.py",
    ],
}
"""In a checkout of the pin: the test files of that code which need no GPU and no download."""


def is_loss_module(upstream, path):
    patterns = LOSS_CODE[upstream] + ENGINE_CODE.get(upstream, [])
    return any(fnmatchcase(path, pattern) for pattern in patterns)


def is_loss_function(qualified_name):
    name = qualified_name.rpartition(".")[2]
    return not any(fnmatchcase(name, pattern) for pattern in NOT_LOSS_CODE)
