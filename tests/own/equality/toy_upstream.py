"""The adapter of the upstream that own.py claims to equal."""

import os
import signal
from itertools import count

from toy_losses import by_row, centred, odd_at_width_77, ppo, terms, weighted

from rlparity.api import Catalogue, Claim, Option, Target
from rlparity.families import TOKENS, Field
from rlparity.references import PPO, GRPOAdvantage

CALLS = count()


def claim_of(settings, aggregation="token_mean"):
    return PPO(clip_low=settings["clip"], clip_high=settings["clip"], aggregation=aggregation)


def upstream(run, reference=claim_of, **more):
    options = {"clip": Option(0.2)}
    return lambda: Target(run=run, claims={"loss": Claim(reference)}, options=options, **more)


def dying(batch, settings):
    if next(CALLS) == 10:
        os.kill(os.getpid(), signal.SIGKILL)
    return ppo(batch)


TARGETS = {
    "toy/ppo": upstream(lambda batch, settings: ppo(batch, settings["clip"])),
    "toy/unclaimed": upstream(lambda batch, _: ppo(batch), None),
    "toy/doubled": upstream(lambda batch, _: 2 * ppo(batch)),
    "toy/by_slot": upstream(lambda batch, _: terms(batch), lambda s: claim_of(s, "per_token")),
    "toy/counts_empty": upstream(
        lambda batch, _: by_row(batch, True), lambda s: claim_of(s, "seq_mean_token_mean")
    ),
    "toy/nan_if_empty": upstream(
        lambda batch, _: (terms(batch).sum(1) / batch.mask.sum(1)).mean(),
        lambda s: claim_of(s, "seq_mean_token_mean"),
    ),
    "toy/odd_at_width_77": upstream(lambda batch, _: odd_at_width_77(batch)),
    "toy/dying": upstream(dying),
    "toy/weighted": upstream(
        lambda batch, _: weighted(batch),
        None,
        family=TOKENS.having(Field("weight", lambda draw: draw.uniform(*draw.slots))),
    ),
    "toy/centred": lambda: Target(
        run=lambda batch, _: centred(batch), claims={"advantages": Claim(GRPOAdvantage(std=None))}
    ),
}


def catalogue(release):
    return Catalogue(targets=TARGETS)
