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
    run: Any, location: Any, output: str, formula: Any, taken: str = "", **target: Any
) -> Target:
    return Target(
        run=run,
        claims={output: Claim(formula, f"the name and docstring of {location.__name__}{taken}")},
        location=location,
        description=f"{location.__name__}, called directly",
        stand_ins=[PLACEHOLDERS],
        **target,
    )


def masked_mean(flags: Flags) -> Target:
    function, options = load("models.utils").masked_mean, {"dim": Option(None, [-1])}
    return _function(
        functions.run_masked_mean,
        function,
        "mean",
        claims.mean_log_prob,
        options=options,
        optional_mask=True,
    )


def masked_normalize(flags: Flags) -> Target:
    function, reference = (
        load("models.utils").masked_normalize,
        claims.STANDARDISED,
    )
    return _function(
        functions.run_masked_normalize,
        function,
        "normalized",
        reference,
        "; taken from its code: eps",
        family=CRITIC,
    )


def kl_estimate(flags: Flags) -> Target:
    function = load("models.utils").compute_approx_kl
    options = {"kl_estimator": flags.option("algo.kl.estimator")["algo.kl.estimator"]}
    return _function(
        functions.run_kl_estimate,
        function,
        "kl",
        claims.kl_by_token,
        "; taken from its code: the cap",
        options=options,
        domain=UNMASKED,
    )


def log_probs(flags: Flags) -> Target:
    function = load("models.utils").log_probs_from_logits
    options = {"temperature": Option(flags.default("rollout.temperature"), [0.7], invalid=[-1.0])}
    return _function(
        functions.run_log_probs,
        function,
        "logp",
        claims.sampled_log_prob,
        options=options,
        family=LOGITS,
        domain=UNMASKED,
    )


def logit_entropy(flags: Flags) -> Target:
    function, reference = (
        load("models.utils").compute_entropy,
        claims.LOGIT_ENTROPY,
    )
    return _function(
        functions.run_entropy, function, "entropy", reference, family=LOGITS, domain=UNMASKED
    )


def language_model(flags: Flags) -> Target:
    loss = load("models.loss").GPTLMLoss
    return _function(
        functions.run_language_model_loss,
        loss,
        "loss",
        claims.LANGUAGE_MODEL,
        family=LOGITS,
        covers=["GPTLMLoss"],
    )


def reward_model(name: str, flags: Flags) -> Target:
    return _function(
        partial(functions.run_reward_loss, name=name),
        getattr(load("models.loss"), name),
        "loss",
        claims.RANKING,
        family=PAIRS.having(SCORES),
        domain=Domain(pairs=True, padding="none", max_width=1),
        covers=[name],
    )
