"""The functions that stand alone: masked helpers, functions of logits and reward-model losses."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rlparity.adapters.openrlhf import claims
from rlparity.adapters.openrlhf.drivers import functions
from rlparity.adapters.openrlhf.drivers.flags import Flags
from rlparity.adapters.openrlhf.drivers.loading import PLACEHOLDERS, load
from rlparity.api import Claim, Domain, Option, Target
from rlparity.families import CRITIC, LOGITS, PAIRS, Field

UNMASKED = Domain(padding="none")
OF_LOGITS: dict[str, Any] = {"family": LOGITS, "domain": UNMASKED}
ONE_SCORE = Domain(pairs=True, padding="none", max_width=1)
SCORES = Field("scores", lambda draw: 3 * draw.normal(*draw.slots), role="trained")


def _function(
    path: str, run: Any, output: str, formula: Any, taken: str = "", **target: Any
) -> Callable[[Flags], Target]:
    """`path` is within `openrlhf.models`. `options` is a function of the flags."""
    module, name = path.split(".")
    options = target.pop("options", lambda flags: {})
    basis = f"the name and docstring of {name}" + (taken and f"; taken from its code: {taken}")
    return lambda flags: Target(
        run=run,
        claims={output: Claim(formula, basis)},
        options=options(flags),
        location=getattr(load(f"models.{module}"), name),
        description=f"{name}, called directly",
        stand_ins=[PLACEHOLDERS],
        **target,
    )


def reward_model(name: str) -> Callable[[Flags], Target]:
    run = partial(functions.run_reward_loss, name=name)
    inputs: dict[str, Any] = {"family": PAIRS.having(SCORES), "domain": ONE_SCORE}
    return _function(f"loss.{name}", run, "loss", claims.RANKING, covers=[name], **inputs)


masked_mean = _function(
    "utils.masked_mean",
    functions.run_masked_mean,
    "mean",
    claims.mean_log_prob,
    options=lambda flags: {"dim": Option(None, [-1])},
    optional_mask=True,
)
masked_normalize = _function(
    "utils.masked_normalize",
    functions.run_masked_normalize,
    "normalized",
    claims.STANDARDISED,
    taken="eps",
    family=CRITIC,
)
kl_estimate = _function(
    "utils.compute_approx_kl",
    functions.run_kl_estimate,
    "kl",
    claims.kl_by_token,
    taken="the cap",
    options=lambda flags: {"kl_estimator": flags.option("algo.kl.estimator")["algo.kl.estimator"]},
    domain=UNMASKED,
)
log_probs = _function(
    "utils.log_probs_from_logits",
    functions.run_log_probs,
    "logp",
    claims.sampled_log_prob,
    options=lambda f: {"temperature": Option(f.default("rollout.temperature"), [0.7], [-1.0])},
    **OF_LOGITS,
)
logit_entropy = _function(
    "utils.compute_entropy", functions.run_entropy, "entropy", claims.LOGIT_ENTROPY, **OF_LOGITS
)
language_model = _function(
    "loss.GPTLMLoss",
    functions.run_language_model_loss,
    "loss",
    claims.LANGUAGE_MODEL,
    family=LOGITS,
    covers=["GPTLMLoss"],
)
