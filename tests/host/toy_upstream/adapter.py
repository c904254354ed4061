import toyrl

from rlparity.api import Catalogue, Claim, Option, Target
from rlparity.references import BehaviourCloning


def loss(batch, settings):
    return {"loss": toyrl.loss(batch.logp, batch.mask, settings["mode"])}


def target():
    claim = Claim(BehaviourCloning(aggregation="token_mean"))
    return Target(run=loss, claims={"loss": claim}, options={"mode": Option("tokens", ["slots"])})


def catalogue(release):
    return Catalogue(targets={"toy/first": target, "toy/second": target})
