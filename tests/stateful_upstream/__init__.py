"""A loss scaled by a running mean, for a family whose cases hold several steps."""

from dataclasses import replace

from rlparity.api import Catalogue, Target
from rlparity.families import TOKENS

STEPS = replace(TOKENS, recipes=[replace(each, steps=3) for each in TOKENS.recipes[:4]])
STATE = {"scale": 1.0}


def scaled(batch, settings, decay=0.5):
    if batch.earlier_steps == 0:
        STATE["scale"] = 1.0
    mean = -batch.logp.where(batch.mask, 0).sum() / batch.mask.sum().clamp(min=1)
    loss = mean * STATE["scale"]
    STATE["scale"] = decay * STATE["scale"] + (1 - decay) * float(mean.detach())
    return {"loss": loss}


def padded_after_the_first(batch, settings):
    count = batch.mask.numel() if batch.earlier_steps else batch.mask.sum().clamp(min=1)
    return {"loss": -batch.logp.where(batch.mask, 0).sum() / count}


def with_state(run):
    return Target(run=run, family=STEPS, exempt={"purity": "it keeps a running mean"})


def catalogue(release):
    return Catalogue(targets={"stateful/padded": lambda: with_state(padded_after_the_first)})
