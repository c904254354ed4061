"""Calling the functions that stand alone."""

from typing import Any

import torch
from torch.nn.functional import pad

from rlparity.adapters.openrlhf.drivers.loading import load
from rlparity.api import Outputs, Settings
from rlparity.families import Batch

RUNNING: dict[str, Any] = {}
"""What lasts from one call to the next."""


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


def run_kl_controller(batch: Batch, settings: Settings) -> Outputs:
    if not batch.earlier_steps:
        given = (settings[f"algo.kl.{name}"] for name in ("init_coef", "target", "horizon"))
        RUNNING["controller"] = load("trainer.ppo_utils.kl_controller").AdaptiveKLController(*given)
    k1 = (batch.old_logp - batch.ref_logp).where(batch.mask, 0).sum(1) / batch.mask.sum(1)
    RUNNING["controller"].update(float(k1.mean()), len(batch.mask))
    return {"kl_coef": torch.tensor(RUNNING["controller"].value)}
