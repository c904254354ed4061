"""An upstream whose trainer takes key=value, and whose config is its module's DEFAULTS."""

import toyrl

from rlparity.api import Catalogue, Claim, Option, Target
from rlparity.configs import Refused, Resolved, RunReader, RunShape, TargetUse, differing
from rlparity.references import PPO


def read(launch):
    given = dict(each.split("=") for each in [*launch.overrides, *launch.arguments])
    if unknown := given.keys() - toyrl.DEFAULTS.keys():
        raise Refused(f"no key {min(unknown)}")
    values = toyrl.DEFAULTS | {k: type(toyrl.DEFAULTS[k])(v) for k, v in given.items()}
    return Resolved(
        values=values,
        given=given,
        changed=differing(values, toyrl.DEFAULTS),
        uses=[TargetUse("toy/ppo")],
        shape=RunShape(response=50),
        understood={"estimator": "none"},
    )


def keys_of(_, name):
    return [f"loss.{name}", f"objective.{name}"]


def ppo():
    tried = {"low": [0.1], "high": [0.3], "mean": ["tokens", "slots"], "spare": [2.0]}
    defaults = {key.partition(".")[2]: value for key, value in toyrl.DEFAULTS.items()}
    return Target(
        run=lambda batch, settings: {"loss": toyrl.loss(batch, **settings)},
        claims={
            "loss": Claim(
                lambda s: PPO(clip_low=s["low"], clip_high=s["high"], aggregation="token_mean")
            )
        },
        options={name: Option(defaults[name], values) for name, values in tried.items()},
    )


def catalogue(release):
    reader = RunReader(
        read=read,
        keys_of=keys_of,
        spell=lambda key, value: [f"{key}={value}"],
        of_the_loss=r"(loss|objective)\..*",
        of_the_layout="engine",
    )
    return Catalogue(targets={"toy/ppo": ppo, "toy/unreached": ppo}, reader=reader)
