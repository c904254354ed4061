"""Targets for GRPOLoss, DAPO and CISPOLoss."""

import inspect
from functools import partial
from typing import Any

from torchrl.objectives.llm import grpo

from rlparity.adapters.torchrl.claims import llm as claims
from rlparity.adapters.torchrl.drivers.llm import policy as drivers
from rlparity.adapters.torchrl.drivers.options import options_of, trying
from rlparity.api import Claim, Domain, Option, Release, Target
from rlparity.families import LOGITS

GIVEN_POLICY = "the actor and its distribution return the given log-probs, entropies and mask"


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


def grpo_target(release: Release) -> Target:
    return Target(
        run=drivers.grpo_loss,
        claims=claims.grpo_outputs(),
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
    options = objective_options(release)
    del options["reduction"]
    basis = "the docstring of `kl_mask_threshold`; its reference policy is `sample_log_prob`"
    return Target(
        run=partial(drivers.objective, "GRPOLoss"),
        claims={"loss_objective": Claim(claims.kl_masked, basis)},
        options=options
        | options_of(grpo.GRPOLoss.__init__, kl_mask_threshold=trying(2.0, unset=0.05)),
        description="GRPOLoss with `kl_mask_threshold` set, which drops tokens that drifted",
        location=grpo.GRPOLoss.forward,
        requires={"kl_mask_threshold": 0.05},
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
        claims={"loss_objective": Claim(claims.ON_LOGITS, basis)},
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
        claims={"loss_objective": claims.SUBCLASS_CLAIMS.get(name, Claim())},
        options=two_clip_options(release) if inherits else {},
        description=f"The objective of {name}, with clip_epsilon=(eps_low, eps_high)",
        location=loss,
        stand_ins=[GIVEN_POLICY],
        covers=[name],
        topic="CISPO" if name == "CISPOLoss" else None,
    )
