"""The functions that stand alone: masked helpers, functions of logits and reward-model losses."""

from functools import partial
from typing import Any

from rlparity.adapters.openrlhf import claims
from rlparity.adapters.openrlhf.drivers import functions
from rlparity.adapters.openrlhf.drivers.flags import Flags
from rlparity.adapters.openrlhf.drivers.loading import PLACEHOLDERS, load
from rlparity.api import Claim, Domain, Option, Target
from rlparity.families import CRITIC, LOGITS, PAIRS, Field

UNMASKED = Domain(padding="none")
SCORES = Field("scores", lambda draw: 3 * draw.normal(*draw.slots), role="trained")


def _function(
    path: str, run: Any, output: str, formula: Any, taken: str = "", **target: Any
) -> Target:
    """`path` is the function's or class's, within `openrlhf.models`."""
    module, name = path.split(".")
    return Target(
        run=run,
        claims={output: Claim(formula, f"the name and docstring of {name}{taken}")},
        location=getattr(load(f"models.{module}"), name),
        description=f"{name}, called directly",
        stand_ins=[PLACEHOLDERS],
        **target,
    )


def masked_mean(flags: Flags) -> Target:
    return _function(
        "utils.masked_mean",
        functions.run_masked_mean,
        "mean",
        claims.mean_log_prob,
        options={"dim": Option(None, [-1])},
        optional_mask=True,
    )


def masked_normalize(flags: Flags) -> Target:
    return _function(
        "utils.masked_normalize",
        functions.run_masked_normalize,
        "normalized",
        claims.STANDARDISED,
        "; taken from its code: eps",
        family=CRITIC,
    )


def kl_estimate(flags: Flags) -> Target:
    return _function(
        "utils.compute_approx_kl",
        functions.run_kl_estimate,
        "kl",
        claims.kl_by_token,
        "; taken from its code: the cap",
        options={"kl_estimator": flags.option("algo.kl.estimator")["algo.kl.estimator"]},
        domain=UNMASKED,
    )


def log_probs(flags: Flags) -> Target:
    temperature = Option(flags.default("rollout.temperature"), [0.7], invalid=[-1.0])
    return _function(
        "utils.log_probs_from_logits",
        functions.run_log_probs,
        "logp",
        claims.sampled_log_prob,
        options={"temperature": temperature},
        family=LOGITS,
        domain=UNMASKED,
    )


def logit_entropy(flags: Flags) -> Target:
    return _function(
        "utils.compute_entropy",
        functions.run_entropy,
        "entropy",
        claims.LOGIT_ENTROPY,
        family=LOGITS,
        domain=UNMASKED,
    )


def language_model(flags: Flags) -> Target:
    return _function(
        "loss.GPTLMLoss",
        functions.run_language_model_loss,
        "loss",
        claims.LANGUAGE_MODEL,
        family=LOGITS,
        covers=["GPTLMLoss"],
    )


def reward_model(name: str, flags: Flags) -> Target:
    return _function(
        f"loss.{name}",
        partial(functions.run_reward_loss, name=name),
        "loss",
        claims.RANKING,
        family=PAIRS.having(SCORES),
        domain=Domain(pairs=True, padding="none", max_width=1),
        covers=[name],
    )
