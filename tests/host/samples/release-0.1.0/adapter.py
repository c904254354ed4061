"""The adapter of the upstream `step`."""

from functools import partial

import steprl

from rlparity.api import Catalogue, Claim, Option, Target, Twin
from rlparity.references import BehaviourCloning

MEAN = {"loss": Claim(BehaviourCloning(aggregation="token_mean"))}


def call(name, batch, settings):
    return {"loss": getattr(steprl, name)(batch.logp, batch.mask, **settings)}


def accumulate(step, settings):
    return {"loss": steprl.accumulated([(part.logp, part.mask) for part in step[0]])}


def catalogue(release):
    loop = Twin("the loop", partial(call, "looped"), own_code=True)
    scale = Option(steprl.DEFAULT_SCALE, [0.5], invalid=[-1.0])
    return Catalogue(
        targets={
            "step/mean": lambda: Target(run=partial(call, "mean"), claims=MEAN),
            "step/guarded": lambda: Target(run=partial(call, "guarded")),
            "step/accumulated": lambda: Target(run_step=accumulate, claims=MEAN),
            "step/total": lambda: Target(run=partial(call, "total"), twins=[loop]),
            "step/scaled": lambda: Target(run=partial(call, "scaled"), options={"scale": scale}),
        }
    )
