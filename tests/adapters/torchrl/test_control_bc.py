"""BCLoss and its mask, on a policy of torchrl's own parts and without the adapter."""

import json

import pytest
from live import run_in_overlay

MEASURE = """
import json

import torch
from tensordict import TensorDict
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torchrl.modules import ProbabilisticActor, TanhNormal
from torchrl.objectives import BCLoss

torch.manual_seed(0)
layer = torch.nn.Linear(3, 4)
network = torch.nn.Sequential(layer, NormalParamExtractor())
module = TensorDictModule(network, ["observation"], ["loc", "scale"])
loss = BCLoss(ProbabilisticActor(module, ["loc", "scale"], distribution_class=TanhNormal))
steps = TensorDict(observation=torch.randn(2, 3, 3), action=torch.rand(2, 3, 2), batch_size=[2, 3])
partial = torch.tensor([[True, True, True], [True, False, False]])


def measure(data):
    value = loss(data)["loss_bc"]
    return [value.item(), *torch.autograd.grad(value, layer.weight)[0].flatten().tolist()]


results = {"no mask": measure(steps), "subset": measure(steps[partial])}
masks = {"all true": partial | True, "partial": partial, "all false": partial & False}
for name, key in {"collector": ("collector", "mask"), "shifted": "shifted_valid"}.items():
    results[name] = {kind: measure(steps.clone().set(key, mask)) for kind, mask in masks.items()}
print(json.dumps(results))
"""
WITH_MASK = [
    pytest.param("torchrl", marks=pytest.mark.live),
    pytest.param("torchrl==0.14.0", marks=pytest.mark.history),
]


def measured(release):
    """For each input, the loss followed by its gradient."""
    return json.loads(run_in_overlay(release, MEASURE).splitlines()[-1])


@pytest.mark.parametrize("release", WITH_MASK)
def test_a_mask_selects_the_real_steps(release):
    results = measured(release)
    assert results["subset"] != pytest.approx(results["no mask"], abs=1e-2)
    for key in ("collector", "shifted"):
        assert results[key]["all true"] == pytest.approx(results["no mask"], abs=1e-5)
        assert results[key]["partial"] == pytest.approx(results["subset"], abs=1e-5)
        assert not any(results[key]["all false"])


@pytest.mark.history
def test_the_mask_was_ignored_in_0_13_3():
    results = measured("torchrl==0.13.3")
    assert results["collector"]["partial"] == results["no mask"]
    assert results["collector"]["all false"] == results["no mask"]
