"""The functions that stand alone: masked helpers, functions of logits and reward-model losses."""

from functools import partial
from typing import Any

from torch.nn.functional import pad

from rlparity.adapters.openrlhf.flags import Flags
from rlparity.adapters.openrlhf.loading import PLACEHOLDERS, load
from rlparity.adapters.openrlhf.policy import KL_CAP
from rlparity.api import Claim, Domain, Option, Outputs, Settings, Target
from rlparity.families import CRITIC, LOGITS, PAIRS, Batch, Field
from rlparity.references import KL, Reference, Scaled
from rlparity.references.advantages.normalisers import RowStandardised
from rlparity.references.core.reference import from_code
from rlparity.references.preference.reward_model import BradleyTerry
from rlparity.references.regularisers.entropy import SoftmaxEntropy
from rlparity.references.supervised.log_probs import LogProb, TokenLogSoftmax

UNMASKED = Domain(padding="none")
SCORES = Field("scores", lambda draw: 3 * draw.normal(*draw.slots), role="trained")


def run_masked_mean(batch: Batch, settings: Settings) -> Outputs:
    mask = None if batch.omit_mask else batch.mask.long()
    return {"mean": load("models.utils").masked_mean(batch.logp, mask, dim=settings["dim"])}


def run_masked_normalize(batch: Batch, settings: Settings) -> Outputs:
    return {"normalized": load("models.utils").masked_normalize(batch.values, batch.mask.long())}


def run_kl_estimate(batch: Batch, settings: Settings) -> Outputs:
    return {"kl": load("models.utils").compute_approx_kl(batch.logp, batch.ref_logp, **settings)}


def run_log_probs(batch: Batch, settings: Settings) -> Outputs:
    logits = batch.logits.clone()  # A model's output is no leaf, and is divided in place.
    return {"logp": load("models.utils").log_probs_from_logits(logits, batch.token_ids, **settings)}


def run_entropy(batch: Batch, settings: Settings) -> Outputs:
    return {"entropy": load("models.utils").compute_entropy(batch.logits)}


def run_language_model_loss(batch: Batch, settings: Settings) -> Outputs:
    loss = load("models.loss").GPTLMLoss()
    labels = batch.token_ids.masked_fill(~batch.mask, loss.IGNORE_INDEX)
    # It shifts: the logits at one position predict the label at the next.
    return {"loss": loss(pad(batch.logits, (0, 0, 0, 1)), pad(labels, (1, 0)))}


def run_reward_loss(batch: Batch, settings: Settings, *, name: str) -> Outputs:
    loss = getattr(load("models.loss"), name)()
    return {"loss": loss(batch.scores[0::2], batch.scores[1::2])}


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
    def reference(settings: Settings) -> Reference:
        return LogProb(aggregation="token_mean" if settings["dim"] is None else "per_row_mean")

    function, options = load("models.utils").masked_mean, {"dim": Option(None, [-1])}
    return _function(
        run_masked_mean, function, "mean", reference, options=options, optional_mask=True
    )


def masked_normalize(flags: Flags) -> Target:
    function, reference = (
        load("models.utils").masked_normalize,
        RowStandardised(eps=from_code(1e-8)),
    )
    return _function(
        run_masked_normalize,
        function,
        "normalized",
        reference,
        "; taken from its code: eps",
        family=CRITIC,
    )


def kl_estimate(flags: Flags) -> Target:
    def reference(settings: Settings) -> Reference:
        return KL(estimator=settings["kl_estimator"], cap=KL_CAP, aggregation="per_token")

    function = load("models.utils").compute_approx_kl
    options = {"kl_estimator": flags.option("algo.kl.estimator")["algo.kl.estimator"]}
    return _function(
        run_kl_estimate,
        function,
        "kl",
        reference,
        "; taken from its code: the cap",
        options=options,
        domain=UNMASKED,
    )


def log_probs(flags: Flags) -> Target:
    def reference(settings: Settings) -> Reference:
        return TokenLogSoftmax(temperature=settings["temperature"], aggregation="per_token")

    function = load("models.utils").log_probs_from_logits
    options = {"temperature": Option(flags.default("rollout.temperature"), [0.7], invalid=[-1.0])}
    return _function(
        run_log_probs, function, "logp", reference, options=options, family=LOGITS, domain=UNMASKED
    )


def logit_entropy(flags: Flags) -> Target:
    function, reference = (
        load("models.utils").compute_entropy,
        SoftmaxEntropy(aggregation="per_token"),
    )
    return _function(run_entropy, function, "entropy", reference, family=LOGITS, domain=UNMASKED)


def language_model(flags: Flags) -> Target:
    reference = Scaled(inner=TokenLogSoftmax(aggregation="token_mean"), factor=-1.0)
    loss = load("models.loss").GPTLMLoss
    return _function(
        run_language_model_loss, loss, "loss", reference, family=LOGITS, covers=["GPTLMLoss"]
    )


def reward_model(name: str, flags: Flags) -> Target:
    return _function(
        partial(run_reward_loss, name=name),
        getattr(load("models.loss"), name),
        "loss",
        BradleyTerry(),
        family=PAIRS.having(SCORES),
        domain=Domain(pairs=True, padding="none", max_width=1),
        covers=[name],
    )
