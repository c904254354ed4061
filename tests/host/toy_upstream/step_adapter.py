import importlib
import os

import toyrl

from rlparity.api import Catalogue, Claim, Declined, Option, Target, Trainer, Update, training
from rlparity.references import BehaviourCloning
from rlparity.references.core.tiny_model import predictions


def prepare():
    importlib.import_module(os.environ.get("TOY_ENGINE", "torch"))


def step(job, settings):
    if os.environ.get("TOY_BROKEN_STAND_IN"):
        raise IndexError("the stand-in has no such row")
    if reason := os.environ.get("TOY_DECLINES"):
        raise Declined(reason)
    if settings["packing"] and os.environ.get("TOY_CANNOT_PACK"):
        raise Declined("packing needs a GPU")
    leaves = {name: x.double().requires_grad_() for name, x in job.weights("policy").items()}
    rows = [predictions(leaves, x.prompt, x.response, 1.0)["logp"][x.mask] for x in job.rollouts]
    loss = toyrl.accumulate(rows, job.micro_batch, **settings)
    gradients = {name: x.grad for name, x in leaves.items() if x.grad is not None}
    return Update(gradients, metrics={"logged/loss": loss} if os.environ.get("TOY_LOGS") else {})


def target():
    importlib.import_module(os.environ.get("TOY_CONFIG_READER", "torch"))
    trainer = Trainer(
        step=step, prepare=prepare, layouts=["packing"], not_checked=["Megatron: it needs a GPU"]
    )
    formula = BehaviourCloning(aggregation="token_mean")
    return Target(
        **training(trainer) | {"ranks": False},
        claims={"loss": Claim(formula), "logged/loss": Claim(formula, metric=True)},
        options={"packing": Option(False, [True])},
    )


def catalogue(release):
    return Catalogue(targets={"toy/step": target})
