"""What each `loss_agg_mode` means, by release."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rlparity.api import Claim, Release, Settings
from rlparity.references import Reference, Scaled, TokenLoss
from rlparity.references.core.tokens import Aggregation
from rlparity.references.supervised.log_probs import LogProb

NORM = "seq-mean-token-sum-norm"
_FIRST: dict[str, Aggregation] = {
    "token-mean": "token_mean",
    "seq-mean-token-sum": "seq_mean_token_sum",
    "seq-mean-token-mean": "seq_mean_token_mean",
    # docs/algo/grpo.md: it "turns off seq-dim averaging".
    NORM: "token_sum",
}
_MODES: dict[tuple[int, ...], dict[str, Aggregation]] = {
    (0, 5): _FIRST,
    (0, 7, 1): _FIRST | {NORM: "seq_mean_token_sum"},
    (0, 9): _FIRST | {NORM: "seq_mean_token_sum", "token-sum": "token_sum"},
}


def modes(release: Release, defaults: Settings) -> dict[str, tuple[Any, ...]]:
    """The settings of aggregation that this block of the config has, with values to try."""
    varied = {"loss_agg_mode": tuple(release.pick(_MODES)), "loss_scale_factor": (8,)}
    return {name: values for name, values in varied.items() if name in defaults}


def aggregated(
    release: Release,
    settings: Settings,
    loss: TokenLoss,
    wrap: Callable[[TokenLoss], Reference] = lambda loss: loss,
) -> Reference | None:
    """The loss under the settings' mode. None where that follows the padded width."""
    mode = settings["loss_agg_mode"]
    whole = wrap(replace(loss, aggregation=release.pick(_MODES)[mode]))
    if mode != NORM:
        return whole
    horizon = settings.get("loss_scale_factor")
    return Scaled(inner=whole, factor=1 / horizon) if horizon else None


def aggregation_claim(release: Release) -> Claim:
    """Dr. GRPO's paper divides by the number of responses too, as verl does from 0.7.1."""
    terms = LogProb(aggregation="token_mean")

    def in_the_paper(settings: Settings) -> Reference | None:
        return aggregated(replace(release, number=(0, 9)), settings, terms)

    return Claim(
        lambda settings: aggregated(release, settings, terms),
        "docs/algo/grpo.md, and its docstring",
        paper=in_the_paper,
        convention="Dr. GRPO's mode sums over the responses, where its paper averages.",
    )
