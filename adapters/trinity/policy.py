"""Targets for the policy losses."""

from collections.abc import Sequence
from functools import partial

from rlparity.adapters.trinity import registries
from rlparity.adapters.trinity.eras import Era
from rlparity.adapters.trinity.fields import WITH_EXPERT
from rlparity.adapters.trinity.policy_claims import AGGREGATIONS, LOSSES, Loss
from rlparity.api import Option, Outputs, Settings, Target, Twin
from rlparity.families import TOKENS, Batch

FIELDS = {
    "old_logprob": ("old_log_probs", "old_logp"),
    "ref_logprob": ("ref_log_prob", "ref_logp"),
    "advantages": ("advantages", "advantages"),
    "expert_mask": ("expert_mask", "expert"),
}
"""By a loss's parameter: its key in the trainer's batch, and the field of ours that fills it."""
ALWAYS_GIVEN = {"action_mask", "step", "prompts", "responses", "attention_mask"}
FIELDS |= {key: (key, field) for key, field in list(FIELDS.values())}


def bare_loss(name: str, arguments: Settings, batch: Batch, settings: Settings) -> Outputs:
    from trinity.algorithm import POLICY_LOSS_FN

    loss, _ = POLICY_LOSS_FN.get(name)(**arguments, loss_agg_mode=settings["loss_agg_mode"])(
        logprob=batch.logp,
        old_logprob=batch.old_logp,
        advantages=batch.advantages,
        action_mask=batch.mask,
    )
    return {"loss": loss}


TWINS = {
    "ppo": [
        Twin(
            "REINFORCE (opmd with tau 0)",
            partial(bare_loss, "opmd", {"tau": 0.0}),
            compares="gradient",
            when=lambda settings: bool(settings["fallback_to_policy_gradient"]),
        )
    ],
    "gspo": [Twin("ppo", partial(bare_loss, "ppo", {"clip_range": 0.2}), on_policy=True)],
}


def aggregation_option(era: Era, left_out: Sequence[str] = ()) -> Option:
    """`algorithm.loss_agg_mode`, which Trinity's config check writes over a loss's own default."""
    default = era.default_algorithm().loss_agg_mode
    others = [mode for mode in AGGREGATIONS if mode not in (default, *left_out)]
    return Option(default, others, ["mean"])


def why_left_out(name: str) -> str | None:
    if name in LOSSES:
        return None
    try:
        parameters = registries.entry("policy", name)._select_keys
    except (ImportError, AttributeError):
        return None  # Its builder fails too, and is reported as an error.
    unknown = sorted(set(parameters) - set(FIELDS) - ALWAYS_GIVEN)
    return f"it takes {', '.join(unknown)}, which no case provides" if unknown else None


def policy_target(era: Era, name: str) -> Target:
    function, loss = registries.entry("policy", name), LOSSES.get(name, Loss())
    options = registries.options(function, loss.values, loss.invalid)
    if "loss_agg_mode" in options:
        options["loss_agg_mode"] = aggregation_option(era, loss.modes_left_out)
    inputs = {"log_probs": "logp"} | dict(FIELDS[p] for p in function._select_keys if p in FIELDS)
    return Target(
        run_step=partial(era.step, under_test=["policy_loss_fn", name], policy=name, inputs=inputs),
        claims={"loss": loss.claim},
        options=options,
        family=WITH_EXPERT if "expert_mask" in inputs else loss.family or TOKENS,
        domain=loss.domain,
        twins=TWINS.get(name, ()),
        description=loss.description,
        reach="caller",
        location=function,
        stand_ins=(*era.stand_ins, *loss.stand_ins),
        covers=[f"policy/{name}"],
        topic=loss.topic,
    )
