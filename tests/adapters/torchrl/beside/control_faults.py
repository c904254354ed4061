"""Prints the numbers that show three faults, on networks of torchrl's own."""

import json

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.modules import ProbabilisticActor, QValueActor, ValueOperator
from torchrl.objectives import DiscreteCQLLoss, DQNLoss, KLPENPPOLoss
from torchrl.objectives.value import VTrace

torch.manual_seed(0)
layer = torch.nn.Linear(1, 2)
module = TensorDictModule(layer, ["observation"], ["logits"])
actor = ProbabilisticActor(
    module, ["logits"], distribution_class=torch.distributions.Categorical, return_log_prob=True
)
one, zero = torch.ones(1, 1), torch.zeros(1, 1)


def step(action=0):
    after = {
        "observation": one,
        "reward": one,
        "state_value": zero,
        "done": one < 0,
        "terminated": one < 0,
    }
    entries = {
        "observation": one,
        "state_value": zero,
        "advantage": zero,
        "value_target": zero,
        "next": after,
    }
    entries |= {"action": torch.tensor([action]), "logits": torch.tensor([[2.0, -2.0]])}
    entries["action_log_prob"] = layer(one).log_softmax(-1)[:, action].detach()
    return TensorDict(entries, [1]).clone()


def kl_penalty(**settings):
    critic = ValueOperator(torch.nn.Linear(1, 1), ["observation"])
    value = KLPENPPOLoss(actor, critic, **settings)(step())["loss_objective"]
    return [value.item(), torch.autograd.grad(value, layer.bias)[0][0].item()]


def on_policy_vtrace(action):
    estimator = VTrace(gamma=0.9, actor_network=actor, value_network=None, rho_thresh=1e3)
    return estimator(step(action))["advantage"].item()


def follows_target_network(kind, output):
    network = QValueActor(layer, in_keys=["observation"], action_space="categorical")
    loss = kind(network, action_space="categorical")
    before = loss(step())[output].item()
    loss.target_value_network_params.data.apply_(lambda weight: weight + 1)
    return loss(step())[output].item() != before


print(
    json.dumps(
        {
            "adaptive": kl_penalty(),
            "fixed": kl_penalty(increment=1.0),
            "vtrace": [on_policy_vtrace(action) for action in layer(one)[0].argsort().tolist()],
            "probabilities": layer(one)[0].softmax(-1).sort().values.tolist(),
            "dqn": follows_target_network(DQNLoss, "loss"),
            "discrete_cql": follows_target_network(DiscreteCQLLoss, "loss_qvalue"),
        }
    )
)
