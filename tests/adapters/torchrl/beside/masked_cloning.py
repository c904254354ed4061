"""Prints BCLoss and its gradient under several masks."""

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
