"""torchrl: its losses for language models and for control, and their advantages."""

from dataclasses import replace
from functools import partial

from rlparity.adapters.declaring import arguments, in_signatures, merged, reasons
from rlparity.adapters.torchrl.targets.control import control_catalogue
from rlparity.adapters.torchrl.targets.llm import llm_catalogue
from rlparity.api import Catalogue, Release

BESIDE_THE_LOSS = (
    r"\w*(_keys?|_networks?|_spec|_space|_kwargs)|actor|critic|device|functional|tokenizer|verbose"
    r"|deactivate_vmap|scalar_output_mode|log_\w+|separate_losses|skip_existing|bounds|num_actions"
)
HEIRS = "DAPO CISPOLoss"
LEFT_OUT = reasons(
    {
        "the policies have a closed form for it": "samples_mc_entropy samples_mc_kl",
        "α is part of the batch": "alpha_init fixed_alpha",
        "the setting `priority_weight` gives the data that it looks for": "use_prioritized_weights",
        "the adapter gives every truncation a slot": "shifted_budget",
        "it is another name of `num_chunks`": "num_chunk",
        "it takes a module with state": "advantage_norm value_norm",
        "it is refused": arguments("PPOLoss ClipPPOLoss KLPENPPOLoss A2CLoss", "gamma"),
        "it is never read": arguments(f"GRPOLoss {HEIRS}", "gamma clip_value"),
        "it only leaves an output out": arguments(f"GRPOLoss {HEIRS}", "entropy_bonus"),
        "the reference's log-probs are given as one padded tensor": (
            "ref_log_prob_padding_side ref_log_prob_padding_value"
        ),
        "its bounds are varied, as `eps_low` and `eps_high`": arguments(HEIRS, "clip_epsilon"),
        "GRPOLoss has the same code, and there it is varied": arguments(
            HEIRS,
            "entropy_coeff kl_mask_threshold kl_to_ref_coeff kl_to_inference_coeff "
            "masking_strategy",
        ),
        "ClipPPOLoss has the same code, and there it is varied": arguments(
            "PPOLoss KLPENPPOLoss MAPPOLoss IPPOLoss",
            "entropy_coeff critic_coeff loss_critic_type clip_value normalize_advantage",
        ),
        "it chooses which trajectories to keep": (
            "keep_return_bounds candidate_group_size candidate_selection_min_size "
            "candidate_selector"
        ),
        "its paper has no delayed actor": arguments("SACLoss CQLLoss", "delay_actor"),
        "its delayed copy has the same weights here": "SACLoss(delay_value)",
        "the batch's shapes fix it": (
            "num_qvalue_nets sub_sample_len num_random imagination_horizon agent_dim"
        ),
        "the policy's noise is given": "gSDE",
        "it only joins one of Dreamer's losses to another": "detach_output actor_loss",
        "the references give an estimate no gradient": "differentiable",
        "`twin` runs its other value": arguments("GAE TDLambdaEstimator", "vectorized"),
    }
)
NOT_RUN = {"MCAdvantage's choice of which trajectories to keep": "it computes no advantage"}


def catalogue(release: Release) -> Catalogue:
    both = merged(llm_catalogue(release), control_catalogue(release))
    return replace(
        both,
        left_out={**both.left_out, **LEFT_OUT},
        settings=partial(in_signatures, beside=BESIDE_THE_LOSS),
        not_run=NOT_RUN,
    )
