"""The losses of GRPOTrainer and RLOOTrainer, each through `training_step`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from rlparity.adapters.declaring import KEEPS_STATE
from rlparity.adapters.trl import claims
from rlparity.adapters.trl.drivers.configs import Algorithm
from rlparity.adapters.trl.drivers.grpo_trainer import (
    in_one_micro_batch,
    optimiser_step,
    with_adaptive_entropy,
)
from rlparity.adapters.trl.drivers.trainers import filled_in_cispo_cap
from rlparity.api import Claim, Domain, Option, Settings, Target, Twin
from rlparity.families import ROLLOUT_LOGP, TOKENS
from rlparity.families.regimes import CONSECUTIVE_RECIPES

SCORING_STAND_INS = (
    "generation: completions are given, and masked tokens inside one are a tool's output",
    "the model: the trainer's per-token log-prob method returns the given values",
)
STEP_STAND_INS = (
    *SCORING_STAND_INS,
    "the advantages, put in place of those that the trainer computed",
    "the training loop on one process, with num_iterations > 1; the trainer shuffles and splits",
)
FINITE_FILLER = {"poison": "TRL fills masked slots with 0, or with the model's own log-probs"}
STEP = Domain(row_advantages=True, equal_parts=True)
# The KL term has a target of its own. It joins the default loss, and the two with their own sums.
WITH_KL = ("dapo", "dr_grpo", "luspo")
# These count nothing over a generation, so its length cannot matter to them.
BY_MICRO_BATCH = ("grpo", "bnpo", "dr_grpo", "sapo", "luspo")
LOCAL_MEAN = "bnpo divides by each micro-batch's own tokens, as GRPOConfig says"


def _target(
    algorithm: Algorithm,
    fixed: Mapping[str, Any],
    formula: claims.Formula | None,
    how: Mapping[str, Any] | None = None,
    **target: Any,
) -> Target:
    run = partial(
        optimiser_step,
        algorithm=algorithm.name,
        fixed=dict(fixed),
        returns=algorithm.log_prob_results,
        **how or {},
    )
    basis = f"the docstring of {algorithm.name}Config"
    claim = Claim(lambda settings: formula({**settings, **fixed}), basis) if formula else Claim()
    return Target(
        run_step=run,
        claims={"loss": claim},
        reach="caller",
        location=algorithm.trainer._compute_loss,
        stand_ins=STEP_STAND_INS,
        requires=algorithm.requires(fixed, target["options"]),
        out_of_reach=FINITE_FILLER,
        **{"domain": STEP, "covers": [f"{algorithm.name}Trainer"], **target},
    )


def _twin(name: str, target: Target, when: Any = None, **changed: Any) -> Twin:
    assert isinstance(target.run_step, partial)
    how = target.run_step.keywords
    run = partial(in_one_micro_batch, **{**how, "fixed": {**how["fixed"], **changed}})
    return Twin(name, run, on_policy=True, when=when)


def _clip_options(grpo: Algorithm) -> dict[str, Option]:
    return grpo.option("epsilon", [0.1], invalid=[-0.2]) | grpo.option("epsilon_high", [0.28])


def _own_options(grpo: Algorithm, name: str) -> dict[str, Option]:
    if name == "cispo":
        cap = filled_in_cispo_cap()
        return grpo.option("epsilon") | {"epsilon_high": Option(cap, [1.28], invalid=[-1.0])}
    if name == "sapo":
        positive = grpo.option("sapo_temperature_pos", [0.5], invalid=[-1.0])
        return positive | grpo.option("sapo_temperature_neg", [2.0])
    if name == "vespo":
        positive = grpo.option("vespo_k_pos", [1.0], [-1.0]) | grpo.option(
            "vespo_lambda_pos", [1.5]
        )
        return positive | grpo.option("vespo_k_neg", [1.5]) | grpo.option("vespo_lambda_neg", [1.0])
    length = grpo.option("max_completion_length", [4096]) if name == "dr_grpo" else {}
    return _clip_options(grpo) | grpo.option("delta", [3.0], invalid=[0.5]) | length


def loss_type(name: str, grpo: Algorithm) -> Target:
    """A loss type that this adapter does not know gets the laws."""
    fixed: dict[str, Any] = {"loss_type": name}
    options = _own_options(grpo, name) | grpo.option("mask_truncated_completions", [True])
    if name in WITH_KL:
        options |= grpo.option("beta", [0.04], invalid=[-0.04])
        options |= grpo.option("use_bias_correction_kl")
    if name == "luspo":  # Its docs require this level, and VESPO takes none.
        fixed["importance_sampling_level"] = "sequence"
    elif name != "vespo":
        options |= grpo.option("importance_sampling_level", ["sequence"])
    if name not in BY_MICRO_BATCH:
        options |= grpo.option("steps_per_generation", [1, 2])
    topics = {"dapo": "PPO", "cispo": "CISPO"}
    target = _target(
        grpo,
        fixed,
        claims.grpo_loss if name in claims.AGGREGATIONS else None,
        options=options,
        exempt={"split": LOCAL_MEAN} if name == "bnpo" else {},
        description=f'GRPOTrainer with loss_type="{name}"',
        covers=["GRPOTrainer", f"GRPO loss_type={name}"],
        topic=topics.get(name),
    )
    # Only a generation that lasts one step lets the trainer skip the old log-probs.
    skipping = _twin("num_iterations=1", target, _one_step, num_iterations=1)
    logged = claims.GRPO_LOGS if name == "dapo" else {}  # The others share this code.
    return replace(target, twins=[skipping], claims={**target.claims, **logged})


def _one_step(settings: Settings) -> bool:
    return settings.get("steps_per_generation") is None


def gspo(grpo: Algorithm) -> Target:
    target = _target(
        grpo,
        {"loss_type": "grpo", "importance_sampling_level": "sequence"},
        claims.grpo_loss,
        options=_clip_options(grpo),
        description='GSPO as TRL sets it up: loss_type="grpo" with sequence-level ratios',
        topic="GSPO",
    )
    by_token = _twin("token-level ratios", target, importance_sampling_level="token")
    return replace(target, twins=[by_token])


def kl(grpo: Algorithm) -> Target:
    return _target(
        grpo,
        {"beta": 1.0},
        claims.kl_term,
        {"advantages": False},
        options=grpo.option("loss_type", ["dapo", "grpo"])
        | grpo.option("use_bias_correction_kl", [False, True])
        | grpo.option("importance_sampling_level", ["sequence"]),
        description="The KL term of GRPOTrainer's loss, with beta 1 and zero advantages",
        topic="KL",
    )


def entropy(grpo: Algorithm) -> Target:
    target = _target(
        grpo,
        # Its value depends on the split, and only so does the trainer keep the given one.
        {"entropy_coef": 1.0, "steps_per_generation": 1},
        claims.entropy_bonus,
        {"advantages": False},
        options=grpo.option("loss_type", ["dapo", "grpo", "dr_grpo"]),
        description="The entropy bonus, with coefficient 1 and zero advantages",
    )
    return replace(target, claims={**target.claims, "entropy": claims.LOGGED_ENTROPY})


def adaptive_entropy(grpo: Algorithm) -> Target:
    varied = {"coef_delta": 0.05, "coef_min": 0.012, "coef_max": 0.028}
    options = {
        k: x for name, to in varied.items() for k, x in grpo.option(f"entropy_{name}", [to]).items()
    }
    basis = "the docstring of GRPOConfig"
    return Target(
        run=partial(with_adaptive_entropy, returns=grpo.log_prob_results),
        claims={
            "loss": Claim(
                claims.STEPPED_BONUS,
                f"{basis}; taken from its code: the entropy of the step before decides",
            ),
            "entropy_coef": Claim(claims.STEPPED_COEFFICIENT, basis),
        },
        # The batches' entropies lie on both sides of this target, and never near the default.
        options=options | {"entropy_target": Option(1.5), "entropy_coef": Option(0.02, [0.015])},
        family=replace(TOKENS, recipes=[each for each in CONSECUTIVE_RECIPES if each.steps < 100]),
        domain=replace(STEP, empty_rows=False, max_rows=8, max_width=8),
        exempt=KEEPS_STATE | {"poison": "`trl/grpo/entropy` holds the same code to it"},
        requires={"use_adaptive_entropy": True},
        description="The entropy bonus and its coefficient, over consecutive steps",
        reach="caller",
        location=grpo.trainer._compute_loss,
        stand_ins=entropy(grpo).stand_ins,
        covers=["GRPOTrainer"],
    )


def top_entropy(grpo: Algorithm) -> Target:
    return _target(
        grpo,
        {"loss_type": "dapo"},
        claims.on_top_entropy,
        options=grpo.option("epsilon")
        | {"top_entropy_quantile": Option(0.2, [0.7], invalid=[-0.5])},
        domain=replace(STEP, dtype="float32"),  # Its quantile takes float32, as its models give.
        exempt={"split": "the quantile is taken within each micro-batch"},
        description="dapo on the tokens of highest entropy, at the recommended quantile",
    )


def off_policy_mask(grpo: Algorithm) -> Target:
    threshold = Option(0.5, [0.05], invalid=[-0.5])
    return _target(
        grpo,
        {"loss_type": "dapo"},
        claims.sequence_masked,
        options=grpo.option("epsilon") | {"off_policy_mask_threshold": threshold},
        description="dapo with off-policy sequence masking, at the threshold that its docs suggest",
    )


def vllm_correction(grpo: Algorithm) -> Target:
    modes = ["token_truncate", "token_mask", "sequence_truncate", "sequence_mask"]
    high = grpo.option("vllm_importance_sampling_clip_max", [1.5], invalid=[-1.0])
    target = _target(
        grpo,
        {"loss_type": "dapo"},
        claims.vllm_corrected,
        {"vllm": True},
        options=grpo.option("epsilon")
        | grpo.option("vllm_importance_sampling_mode", modes)
        | (high or grpo.option("vllm_importance_sampling_cap", [1.5], invalid=[-1.0]))
        | grpo.option("vllm_importance_sampling_clip_min", [0.5]),
        family=TOKENS.having(ROLLOUT_LOGP),
        description="dapo, corrected for the gap between the trainer's and vLLM's log-probs",
    )
    return replace(target, stand_ins=[*STEP_STAND_INS, "vLLM: its log-probs are given"])


def rloo(algorithm: Algorithm) -> Target:
    # It has no tool mask, so a row can only be empty by being truncated.
    return _target(
        algorithm,
        {"beta": 0.0, "mask_truncated_completions": True},
        claims.rloo_loss,
        options=_clip_options(algorithm) | algorithm.option("steps_per_generation", [2]),
        domain=replace(STEP, padding="right", holes=False),
        description="RLOOTrainer's loss, which clips the ratio of the whole completion",
    )
