"""Numbers worked out on paper, through the adapter's drivers."""

import sys
from types import SimpleNamespace

import torch

from rlparity.adapters.openrlhf.drivers.loading import load
from rlparity.adapters.openrlhf.drivers.trainers import actor_step, advantages, sft_step


def rows(*picked):
    fields = {
        "mask": torch.tensor([[True, True, True], [True, False, False]]),
        "logp": torch.tensor([[-1.0] * 3, [-3.0] * 3]),
        "advantages": torch.tensor([[1.0] * 3, [2.0] * 3]),
    }
    return SimpleNamespace(**{name: field[list(picked)] for name, field in fields.items()})


def figures(catalogue):
    step, found = [[rows(0), rows(1)]], {}
    for mode in ("token-mean", "seq-mean-token-mean"):
        how = {"fixed": {}, "reads": ["advantages"], "flat": False, "windowed": True}
        found[mode] = actor_step(step, {"actor.loss_agg_mode": mode}, **how)["loss"].item()
    found["sft"] = sft_step(step, {}, flat=False)["loss"].item()
    holed = SimpleNamespace(
        mask=torch.tensor([[True, False, True]]),
        rewards=torch.tensor([1.0]),
        values=torch.tensor([[0.5, 9.0, 0.25]]),
    )
    settings = {"algo.advantage.lambd": 0.5}
    result = advantages(holed, settings, estimator="gae", grouped=False, flat=False)
    found["first return"] = result["returns"][0, 0].item()
    try:
        load("models.utils").deepspeed.initialize()
    except RuntimeError as error:
        found["placeholder"] = str(error)
    found["left behind"] = [name for name in ("deepspeed", "ray") if name in sys.modules]
    return found
