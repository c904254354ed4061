"""What each policy loss should equal. These formulas hold in every supported release."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from rlparity.adapters.declaring import PPO_KL, formula_of, logged
from rlparity.adapters.trinity.drivers import registries
from rlparity.adapters.trinity.drivers.callers import TRAINING_STEP
from rlparity.api import Claim, Domain, Settings
from rlparity.families import PAIRS, Family
from rlparity.references import CISPO, DPO, PPO, SAPO, BehaviourCloning, GSPOToken, Reference
from rlparity.references.core.conventions import parts, with_convention
from rlparity.references.core.tokens import Aggregation
from rlparity.references.logged.clipping import share_clipped, share_dual_clipped
from rlparity.references.logged.pairs import ImplicitReward
from rlparity.references.policy.cispo import REC, TOPR, MaskedCISPO
from rlparity.references.policy.expert_mix import ExpertMix, warm_up_then_cosine
from rlparity.references.policy.ppo import SPPO, SequenceMaskedPPO
from rlparity.references.policy.reinforce import OPMD, OnPolicySurrogate
from rlparity.references.supervised.cloning import WeightedCloning

AGGREGATIONS: dict[str, Aggregation | None] = {
    "token-mean": "token_mean",
    "seq-mean-token-sum": "seq_mean_token_sum",
    "seq-mean-token-mean": "seq_mean_token_mean",
    # Documented as a sum over "a fixed normalizer", which no setting can give: laws only.
    "seq-mean-token-sum-norm": None,
}
Formula = Callable[[Settings, Aggregation], Reference]


def counting_empty_rows(reference: Reference) -> Reference:
    """`aggregate_loss` documents its seq-mean modes as an average over the sequences."""
    for prefix, part in list(parts(reference)):
        if getattr(part, "aggregation", "").startswith("seq_mean"):
            reference = with_convention(reference, f"{prefix}empty_rows", "count")
    return reference


def aggregated(formula: Formula) -> Callable[[Settings], Reference | None]:
    def reference(settings: Settings) -> Reference | None:
        aggregation = AGGREGATIONS.get(settings["loss_agg_mode"])
        return None if aggregation is None else counting_empty_rows(formula(settings, aggregation))

    return reference


def clip_ranges(s: Settings) -> dict[str, Any]:
    sides = {"clip_low": s["clip_range_low"], "clip_high": s["clip_range_high"]}
    return {name: s["clip_range"] if bound is None else bound for name, bound in sides.items()}


def ppo(s: Settings, aggregation: Aggregation) -> Reference:
    if s["fallback_to_policy_gradient"]:
        return OnPolicySurrogate(aggregation=aggregation)
    shared: dict[str, Any] = {
        **clip_ranges(s),
        "dual_clip": s["clip_ratio_c"],
        "aggregation": aggregation,
    }
    if s["enable_sequence_masking"]:
        return SequenceMaskedPPO(**shared, delta=s["delta_sequence_masking"])
    return PPO(**shared)


def _unless_on_policy(formula: Callable[[Settings], Reference | None]) -> Claim:
    return logged(lambda s: None if s["fallback_to_policy_gradient"] else formula(s))


def _reward(of: Any, s: Settings) -> Reference:
    return ImplicitReward(beta=s["beta"], of=of)


LOGGED = {
    "ppo": {
        "actor/ppo_kl": _unless_on_policy(partial(formula_of, PPO_KL)),
        "actor/pg_clipfrac": _unless_on_policy(lambda s: share_clipped(**clip_ranges(s))),
        "actor/pg_clipfrac_lower": _unless_on_policy(
            lambda s: share_dual_clipped(s["clip_ratio_c"])
        ),
    },
    "gspo": {
        "actor/ppo_kl": PPO_KL,
        "actor/pg_clipfrac": logged(lambda s: share_clipped(**clip_ranges(s), level="row_mean")),
    },
    "cispo": {"actor/ppo_kl": PPO_KL},
    "sapo": {"actor/ppo_kl": PPO_KL},
    "dpo": {f"actor/{of}_reward": logged(partial(_reward, of)) for of in ("chosen", "rejected")},
}


def cispo(s: Settings, aggregation: Aggregation) -> Reference:
    low = s["clip_range_low"] if s["clip_range_low"] < 1 else None
    shared = {"clip_low": low, "clip_high": s["clip_range_high"], "aggregation": aggregation}
    if not s["enable_mask_clip"]:
        return CISPO(**shared)
    return MaskedCISPO(
        **shared, mask_low=s["mask_clip_range_low"], mask_high=s["mask_clip_range_high"]
    )


def sft_phi(s: Settings, aggregation: Aggregation) -> Reference:
    cutoff = s["cutoff_prob"] if s["cutoff_prob"] < 1 else None
    return WeightedCloning(weight="p(1-p)", cutoff=cutoff, aggregation=aggregation)


def mix(s: Settings, aggregation: Aggregation) -> Reference:
    # A mix builds the `ppo` loss and passes it no dual clip, so that loss's default applies.
    dual_clip = registries.entry("policy", "ppo").default_args()["clip_ratio_c"]
    own, expert = (AGGREGATIONS.get(s[f"{part}_loss_agg_mode"]) for part in ("grpo", "sft"))
    return ExpertMix(
        policy=PPO(**clip_ranges(s), dual_clip=dual_clip, aggregation=own or aggregation),
        cloning=WeightedCloning(weight="p(1-p)", aggregation=expert or aggregation)
        if s.get("enable_phi_function")
        else BehaviourCloning(aggregation=expert or aggregation),
        mu=s["mu"],
    )


def mix_chord(s: Settings, aggregation: Aggregation) -> Reference:
    schedule = (s[f"mu_{name}"] for name in ("warmup_steps", "decay_steps", "peak", "valley"))
    return mix({**s, "mu": warm_up_then_cosine(TRAINING_STEP, *schedule)}, aggregation)


REC_NAMES: dict[str, Any] = {
    "none": "none",
    "one-side": "one_side",
    "gspo-one-side": "one_side_by_row",
    "two-side": "two_side",
    "ring": "ring",
    "importance_sampling": "ratio",
    "gspo_importance_sampling": "row_ratio",
    "advantage": "exp_advantage",
    "k2": "squared_log_ratio",
    "forward-kl": "likelihood",
}


def rec(s: Settings) -> Reference:
    return REC(
        gate=REC_NAMES[s["clip_mode"]],
        clip_low=s["epsilon_low"],
        clip_high=s["epsilon_high"],
        ring_low=s["epsilon_low_prime"],
        ring_high=s["epsilon_high_prime"],
        weight=REC_NAMES[s["weight"]],
        temperature=s["temp"],
        regulariser=REC_NAMES[s["regularizer"]],
        coefficient=s["regularizer_coef"],
        aggregation="seq_mean_token_mean" if s["clip_mode"] == "gspo-one-side" else "token_mean",
    )


@dataclass(frozen=True)
class Loss:
    description: str = "A policy loss that this adapter does not know."
    claim: Claim = field(default_factory=Claim)
    values: registries.Values = field(default_factory=dict)
    invalid: registries.Values = field(default_factory=dict)
    family: Family | None = None
    domain: Domain | None = None
    stand_ins: Sequence[str] = ()
    modes_left_out: Sequence[str] = ()
    topic: Literal["PPO", "GSPO", "CISPO"] | None = None


CLIPS = {"clip_range": [0.1], "clip_range_low": [0.3], "clip_range_high": [0.28]}
MIXED: dict[str, Sequence[Any]] = {
    **CLIPS,
    "sft_loss_agg_mode": ["seq-mean-token-mean"],
    "grpo_loss_agg_mode": ["seq-mean-token-mean"],
}
# A mix hands this mode to `ppo` and `sft`, whose own targets find that it follows the width.
BY_WIDTH = ["seq-mean-token-sum-norm"]
COUNTS = "the batch sizes in its arguments, counted from the step's rows"

LOSSES = {
    "ppo": Loss(
        "PPO with a dual clip; optionally with sequence masking, or as a plain policy gradient.",
        Claim(aggregated(ppo), "PPO and its dual clip; DeepSeek-V3.2 for sequence masking"),
        CLIPS
        | {
            "clip_ratio_c": [10.0],
            "enable_sequence_masking": [True],
            "delta_sequence_masking": [0.5],
            "fallback_to_policy_gradient": [True],
        },
        {"clip_range": [-0.2], "clip_ratio_c": [0.5]},
        topic="PPO",
    ),
    "gspo": Loss(
        "GSPO-token.",
        Claim(
            aggregated(lambda s, mode: GSPOToken(**clip_ranges(s), aggregation=mode)),
            "its module names GSPO-token and the paper",
            paper=lambda s: counting_empty_rows(GSPOToken(**clip_ranges(s))),
            convention="GSPO follows algorithm.loss_agg_mode, whose default is token-mean; "
            "Trinity logs a warning that the paper needs seq-mean-token-mean.",
        ),
        {"clip_range": [], "clip_range_low": [0.2], "clip_range_high": [0.28]},
        {"clip_range_low": [-0.2]},
        topic="GSPO",
    ),
    "cispo": Loss(
        "CISPO, optionally with the paper's token mask.",
        Claim(aggregated(cispo), "its module names the paper"),
        {
            "clip_range_low": [0.2],
            "clip_range_high": [4.0],
            "enable_mask_clip": [True],
            "mask_clip_range_low": [0.3],
            "mask_clip_range_high": [0.5],
        },
        {"clip_range_high": [-0.2]},
        topic="CISPO",
    ),
    "sapo": Loss(
        "SAPO: a soft gate in place of the clip.",
        Claim(
            aggregated(
                lambda s, mode: SAPO(
                    tau_positive=s["tau_pos"], tau_negative=s["tau_neg"], aggregation=mode
                )
            ),
            "its docstring gives the objective as f(r) · A and names the paper",
        ),
        {"tau_pos": [0.5], "tau_neg": [3.0]},
        {"tau_pos": [-1.0]},
    ),
    "importance_sampling": Loss(
        "The unclipped surrogate.",
        Claim(
            aggregated(lambda _, mode: PPO(clip_low=None, clip_high=None, aggregation=mode)),
            "its docstring",
        ),
    ),
    "opmd": Loss(
        "Trinity's OPMD: a policy gradient scaled by 1 / (1 + tau).",
        Claim(aggregated(lambda s, mode: OPMD(tau=s["tau"], aggregation=mode)), "Trinity's paper"),
        {"tau": [0.0, 4.0]},
        {"tau": [-2.0]},
    ),
    "topr": Loss(
        "Tapered off-policy REINFORCE.",
        Claim(
            aggregated(lambda s, mode: TOPR(threshold=s["advantage_threshold"], aggregation=mode)),
            "its docstring gives α from π(y|x)/μ(y|x), as does the paper that it names",
        ),
        {"advantage_threshold": [0.5]},
        domain=Domain(row_advantages=True),
    ),
    "sppo": Loss(
        "sPPO: the logarithm of a clipped ratio.",
        Claim(
            aggregated(lambda s, mode: SPPO(epsilon=s["epsilon"], aggregation=mode)),
            "its docstring gives advantages · log(clip(ratio))",
        ),
        {"epsilon": [0.1]},
        {"epsilon": [-0.3]},
    ),
    "rec": Loss(
        "Group-relative REINFORCE with a choice of clipping, weighting and regulariser.",
        Claim(
            lambda s: counting_empty_rows(rec(s)), "the variants in examples/rec_gsm8k/README.md"
        ),
        {
            "clip_mode": ["one-side", "gspo-one-side", "two-side", "ring"],
            "weight": ["importance_sampling", "gspo_importance_sampling", "advantage"],
            "regularizer": ["k2", "forward-kl"],
            "regularizer_coef": [0.1],
            "epsilon_low": [0.1],
            "epsilon_high": [0.28],
            "epsilon_low_prime": [0.3],
            "epsilon_high_prime": [0.5],
            "temp": [8.0],
        },
        {"epsilon_low": [-0.2], "temp": [0.0]},
    ),
    "sft": Loss(
        "Supervised fine-tuning.",
        Claim(aggregated(lambda _, mode: BehaviourCloning(aggregation=mode)), "its name"),
    ),
    "sft_is": Loss(
        "Supervised fine-tuning, each token weighted by its probability.",
        Claim(
            aggregated(lambda _, mode: WeightedCloning(weight="p", aggregation=mode)),
            "CHORD, which its module names",
        ),
    ),
    "sft_phi": Loss(
        "Supervised fine-tuning, each token weighted by p(1 − p).",
        Claim(aggregated(sft_phi), "CHORD, which its module names"),
        {"cutoff_prob": [0.5]},
        {"cutoff_prob": [1.5]},
    ),
    "mix": Loss(
        "PPO on the policy's rows and SFT on an expert's.",
        Claim(aggregated(mix), "the objective in its tutorial, example_mix_algo.md"),
        MIXED | {"mu": [0.6]},
        {"mu": [-0.1]},
        stand_ins=[COUNTS],
        modes_left_out=BY_WIDTH,
    ),
    "mix_chord": Loss(
        "CHORD: the mix, with a schedule for mu and weighted expert tokens.",
        Claim(aggregated(mix_chord), "its docstring, and CHORD, which it names"),
        MIXED
        | {
            "mu_peak": [0.9],
            "mu_valley": [0.3],
            "mu_warmup_steps": [1, 5],
            "mu_decay_steps": [8],
            "enable_phi_function": [False],
        },
        {"mu_valley": [-0.1]},
        stand_ins=[COUNTS, f"the training step, which is {TRAINING_STEP}"],
        modes_left_out=BY_WIDTH,
    ),
    "dpo": Loss(
        "Direct preference optimisation.",
        Claim(lambda s: DPO(beta=s["beta"], label_smoothing=s["label_smoothing"]), "its name"),
        {"beta": [1.0], "label_smoothing": [0.1]},
        {"beta": [-0.1]},
        family=PAIRS,
    ),
}
