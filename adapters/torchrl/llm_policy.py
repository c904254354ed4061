"""Claims and options of GRPOLoss, DAPO and CISPOLoss."""

import inspect
from dataclasses import replace
from functools import partial
from typing import Any

from torchrl.objectives.llm import grpo

from rlparity.adapters.torchrl import llm_drivers as drivers
from rlparity.adapters.torchrl.llm_options import options_of, trying
from rlparity.api import Claim, Domain, Option, Release, Settings, Target
from rlparity.families import LOGITS
from rlparity.references import CISPO, KL, PPO, Entropy, Reference, Scaled
from rlparity.references.core.tokens import Aggregation
from rlparity.references.policy.ppo import ClippedRatio, KLMaskedPPO, PPOOnLogits

GIVEN_POLICY = "the actor and its distribution return the given log-probs, entropies and mask"
AGGREGATIONS: dict[tuple[str, str], Aggregation] = {
    ("token_mean", "mean"): "token_mean",
    ("token_mean", "sum"): "token_sum",
    ("prompt_mean", "mean"): "seq_mean_token_mean",
    # The two docstrings disagree here, and the more specific setting is taken to win.
    ("prompt_mean", "sum"): "seq_mean_token_mean",
}


def aggregation(settings: Settings) -> Aggregation:
    modes = (settings.get("aggregation", "token_mean"), settings.get("reduction", "mean"))
    return "per_token" if "none" in modes else AGGREGATIONS[modes]


def clips(settings: Settings) -> dict[str, Any]:
    both = settings.get("clip_epsilon")
    return {"clip_low": settings.get("eps_low", both), "clip_high": settings.get("eps_high", both)}


def surrogate(formula: Any, settings: Settings, **fields: Any) -> Reference:
    reference: Reference = formula(**clips(settings), aggregation=aggregation(settings), **fields)
    return reference


def scaled(reference: Reference, factor: float) -> Reference:
    return reference if factor == 1 else Scaled(inner=reference, factor=factor)


def kl_penalty(coefficient: str, against: Any, settings: Settings) -> Reference | None:
    if not settings[coefficient]:
        return None
    # The penalty is one number even where the objective is left unreduced.
    mode = "token_mean" if aggregation(settings) == "per_token" else aggregation(settings)
    return scaled(KL(estimator="k3", against=against, aggregation=mode), settings[coefficient])


def entropy_bonus(settings: Settings) -> Reference:
    return scaled(Entropy(aggregation=aggregation(settings)), -settings["entropy_coeff"])


def objective_options(release: Release) -> dict[str, Option]:
    # Before 0.11, "none" drops the masked tokens instead of keeping the batch's shape.
    reductions = ("sum", "none") if release.at_least(0, 11) else ("sum",)
    return options_of(
        grpo.GRPOLoss.__init__,
        clip_epsilon=trying(0.1, invalid=(-0.1,)),
        aggregation=trying("token_mean", "prompt_mean", "none", invalid=("unknown",)),
        reduction=trying(*reductions, unset="mean"),
    )


def two_clip_options(release: Release) -> dict[str, Option]:
    options = objective_options(release)
    both = options.pop("clip_epsilon").default
    return {
        "eps_low": Option(both, (0.1,), invalid=(-0.1, 1.5)),
        "eps_high": Option(both, (0.28,), invalid=(-0.1,)),
        **options,
    }


OBJECTIVE = Claim(partial(surrogate, PPO), basis="the docstring of GRPOLoss")
KL_BASIS = "GRPO (arXiv 2402.03300) averages k3 over the same tokens as the objective"


def grpo_target(release: Release) -> Target:
    in_kl = "objectives/llm/grpo.py, GRPOLoss._kl_to_ref"
    to_ref = KL(estimator="k3", aggregation="token_mean")
    to_inference = replace(to_ref, against="old_logp")
    return Target(
        run=drivers.grpo_loss,
        claims={
            "loss_objective": OBJECTIVE,
            "loss_kl_to_ref": Claim(
                partial(kl_penalty, "kl_to_ref_coeff", "ref_logp"), KL_BASIS, location=in_kl
            ),
            "loss_kl_to_inference": Claim(
                partial(kl_penalty, "kl_to_inference_coeff", "old_logp"), KL_BASIS, location=in_kl
            ),
            "loss_entropy": Claim(entropy_bonus, basis="the docstring of `entropy_bonus`"),
            "kl_to_ref": Claim(to_ref, KL_BASIS, metric=True, location=in_kl),
            "kl_to_inference": Claim(to_inference, KL_BASIS, metric=True, location=in_kl),
            "kl_approx": Claim(scaled(replace(to_inference, estimator="k1"), -1), metric=True),
            "entropy": Claim(Entropy(aggregation="token_mean"), metric=True),
        },
        options=objective_options(release)
        | options_of(
            grpo.GRPOLoss.__init__,
            kl_to_ref_coeff=trying(0.1, unset=1.0),
            kl_to_inference_coeff=trying(0.3, unset=1.0),
            entropy_coeff=trying(0.5),
        ),
        description="GRPOLoss, with its two KL penalties switched on (they are off unless set)",
        location=grpo.GRPOLoss,
        stand_ins=[GIVEN_POLICY],
        covers=["GRPOLoss"],
        topic="PPO",
    )


def kl_mask_target(release: Release) -> Target:
    def claim(settings: Settings) -> Reference:
        threshold = settings["kl_mask_threshold"]
        if not threshold:
            return surrogate(PPO, settings)
        return surrogate(KLMaskedPPO, settings, threshold=threshold, empty_rows="count")

    options = objective_options(release)
    del options["reduction"]
    basis = "the docstring of `kl_mask_threshold`; its reference policy is `sample_log_prob`"
    return Target(
        run=partial(drivers.objective, "GRPOLoss"),
        claims={"loss_objective": Claim(claim, basis)},
        options=options
        | options_of(grpo.GRPOLoss.__init__, kl_mask_threshold=trying(2.0, unset=0.05)),
        description="GRPOLoss with `kl_mask_threshold` set, which drops tokens that drifted",
        location=grpo.GRPOLoss.forward,
        stand_ins=[GIVEN_POLICY],
        covers=["GRPOLoss"],
    )


LAYOUTS: dict[str, tuple[Any, str]] = {
    "padded": (drivers.padded_objective, "a padded batch"),
    "unpadded": (partial(drivers.unpadded_objective, False), "unpadded rows of one advantage each"),
    "token_advantages": (
        partial(drivers.unpadded_objective, True),
        "unpadded rows with one advantage a token, as a KL in the reward gives",
    ),
}


def masking_target(layout: str, release: Release) -> Target:
    run, batch = LAYOUTS[layout]
    basis = "the note on `masking_strategy` in the docstring of GRPOLoss"
    return Target(
        run=run,
        claims={"loss_objective": Claim(partial(surrogate, PPOOnLogits), basis)},
        options=options_of(
            grpo.GRPOLoss.__init__,
            clip_epsilon=trying(),
            aggregation=trying("prompt_mean"),
            masking_strategy=trying("sft", "rlhf", "generic"),
        ),
        family=LOGITS,
        # In float32 the softmax's gradient is rounding error wherever one token is near certain.
        domain=Domain(
            dtype="float64", row_advantages=layout == "unpadded", max_rows=8, max_width=16
        ),
        description=f"GRPOLoss through the wrapper's own masks and distribution, on {batch}",
        reach="caller",
        location=grpo.GRPOLoss.forward,
        stand_ins=["the model returns the given logits"],
        covers=["GRPOLoss"],
    )


def subclass_target(name: str, release: Release) -> Target:
    """The objective alone: the other outputs are inherited, and checked on GRPOLoss."""
    loss = getattr(grpo, name)
    parameters = inspect.signature(loss.__init__).parameters.values()
    # A constructor that takes none of GRPOLoss's settings is called with the actor alone.
    inherits = any(p.name == "clip_epsilon" or p.kind is p.VAR_KEYWORD for p in parameters)
    return Target(
        run=partial(drivers.objective_with_two_clips if inherits else drivers.objective, name),
        claims={"loss_objective": SUBCLASS_CLAIMS.get(name, Claim())},
        options=two_clip_options(release) if inherits else {},
        description=f"The objective of {name}, with clip_epsilon=(eps_low, eps_high)",
        location=loss,
        stand_ins=[GIVEN_POLICY],
        covers=[name],
        topic="CISPO" if name == "CISPOLoss" else None,
    )


SUBCLASS_CLAIMS = {
    "DAPO": Claim(partial(surrogate, PPO), basis="its docstring: eq. 10 of arXiv 2503.14476"),
    "CISPOLoss": Claim(
        partial(surrogate, ClippedRatio),
        basis="the formula in its docstring",
        paper=partial(surrogate, CISPO),
        convention="Differentiates the clipped ratio itself, so a clipped token gets no gradient; "
        "the paper stops the ratio's gradient so that every token keeps one.",
    ),
}
