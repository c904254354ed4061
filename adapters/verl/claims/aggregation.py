"""What each `loss_agg_mode` means, by release."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rlparity.api import Release, Settings
from rlparity.references import Reference, Scaled, TokenLoss
from rlparity.references.core.tokens import Aggregation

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


def sums_over_rows(release: Release) -> bool:
    return release.pick(_MODES)[NORM] == "token_sum"


def as_in_dr_grpo(settings: Settings, loss: TokenLoss) -> Reference | None:
    """Its paper divides by the number of responses too."""
    if settings["loss_agg_mode"] != NORM or not (horizon := settings.get("loss_scale_factor")):
        return None
    return Scaled(inner=replace(loss, aggregation="seq_mean_token_sum"), factor=1 / horizon)
