"""How the losses are called: one driver for each form that `compute_loss` has had.

A row is one packed sequence, and its masked slots are prompt, tool or padding tokens.
"""

from collections.abc import Callable
from typing import Any

import torch
from prime_rl.trainer.rl import loss as losses

from rlparity.api import Outputs, Settings, Step
from rlparity.families import Batch


def sequences(batch: Batch, teacher: bool) -> tuple[Any, ...]:
    """The first five arguments of `compute_loss`."""
    reference = list(batch.ref_logp) if teacher else None
    fields = (batch.logp, batch.old_logp, batch.advantages, batch.mask)
    logp, old_logp, advantages, mask = (list(field) for field in fields)
    return logp, old_logp, reference, advantages, mask


def token_count(masks: list[torch.Tensor]) -> int:
    """The denominator, counted over the whole step as the training loop counts it."""
    return max(sum(int(mask.count_nonzero()) for mask in masks), 1)


def configured(config: str, settings: Settings) -> Any:
    if config == "CustomLossConfig":
        kwargs = dict(settings)
        return losses.CustomLossConfig(import_path=kwargs.pop("import_path"), kwargs=kwargs)
    return getattr(losses, config)(**settings)


def summed(teacher: bool, step: Step, *arguments: Any, **keywords: Any) -> Outputs:
    """`compute_loss` on each micro-batch's sequences, followed by these arguments."""
    inputs = [sequences(batch, teacher) for batch in step[0]]
    return {"loss": sum(losses.compute_loss(*each, *arguments, **keywords)[0] for each in inputs)}


def one_loss(config: str, teacher: bool, step: Step, settings: Settings) -> Outputs:
    """To v0.5.0: the config names the one loss."""
    loss_fn = losses.setup_loss_fn(configured(config, settings))
    scale = token_count([batch.mask for batch in step[0]])
    return summed(teacher or bool(settings.get("teacher_tau")), step, loss_fn, scale)


def by_mode(mode: str, config: str, teacher: bool, step: Step, settings: Settings) -> Outputs:
    """v0.6.0: the batch's training mode picks the loss."""
    loss_fns = losses.setup_loss_fns(configured(config, settings))
    scale = token_count([batch.mask for batch in step[0]])
    return summed(teacher, step, loss_fns, scale, mode)


def rl_component(config: str, teacher: bool, step: Step, settings: Settings) -> Outputs:
    """From v0.7.0, with no weight streams: every valid token feeds the configured loss."""
    loss_fn = losses.setup_rl_loss_fn(configured(config, settings))
    scale = token_count([batch.mask for batch in step[0]])
    streams = {"rl_weights": None, "ce_weights": None, "ref_kl_weights": None}
    scales = {"rl_scale": scale, "ce_scale": 1, "ref_kl_scale": 1}
    return summed(teacher, step, rl_loss_fn=loss_fn, **streams, **scales)


def with_streams(
    weights: Callable[[Batch], dict[str, torch.Tensor]], step: Step, settings: Settings
) -> Outputs:
    """From v0.7.0: a stream of weights, 0 outside the mask, routes tokens to each component."""
    loss_fn = losses.setup_rl_loss_fn(losses.DefaultLossConfig(**settings))
    streams = [weights(batch) for batch in step[0]]
    names = ("rl", "ce", "ref_kl")
    scales = {f"{n}_scale": token_count([s[n] for s in streams if n in s]) for n in names}
    parts = []
    for batch, stream in zip(step[0], streams, strict=True):
        given = {f"{n}_weights": list(stream[n]) if n in stream else None for n in names}
        inputs = sequences(batch, teacher="ref_kl" in stream)
        parts.append(losses.compute_loss(*inputs, rl_loss_fn=loss_fn, **given, **scales)[0])
    return {"loss": sum(parts)}


def routed_component(component: str, step: Step, settings: Settings) -> Outputs:
    """The streams that `stamp_loss_routing` writes for an algorithm of this loss type."""

    def weights(batch: Batch) -> dict[str, torch.Tensor]:
        return {"rl": torch.zeros(batch.mask.shape), component: batch.mask.float()}

    return with_streams(weights, step, settings)


def mixed_components(step: Step, settings: Settings) -> Outputs:
    def weights(batch: Batch) -> dict[str, torch.Tensor]:
        drawn = {"rl": batch.rl_weights, "ce": batch.ce_weights, "ref_kl": batch.ref_kl_weights}
        return {name: stream.masked_fill(~batch.mask, 0.0) for name, stream in drawn.items()}

    return with_streams(weights, step, settings)


def default_loss_fn(config: str, batch: Batch, settings: Settings) -> Outputs:
    """One call a sequence, with no caller."""
    loss_config = configured(config, settings)
    logp, old_logp, teacher, advantages, mask = sequences(batch, bool(settings.get("teacher_tau")))
    rows = zip(logp, old_logp, teacher or [None] * len(mask), advantages, mask, strict=True)
    results = [losses.default_loss_fn(losses.LossInputs(*row), loss_config) for row in rows]
    metrics = {
        name: torch.stack([result.metrics[name] for result in results])
        for name, first in results[0].metrics.items()
        if first.ndim == 0
    }
    return {"loss": torch.stack([result.loss for result in results]), **metrics}
