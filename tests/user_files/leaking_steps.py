"""A step that leaves something behind in its rank, and one that would notice."""

import torch

import rlparity
from rlparity.references import Reinforce

reinforce = rlparity.step(Reinforce(aggregation="token_sum"))


def update(model, rollouts):
    for each in rollouts:
        logits = model(torch.cat([each.prompt, each.response])[None]).logits[0]
        policy = torch.distributions.Categorical(logits=logits[len(each.prompt) - 1 : -1])
        (-(each.advantages * policy.log_prob(each.response))[each.mask].sum()).backward()


@reinforce
def careless(model, rollouts):
    update(model, rollouts)
    torch.set_anomaly_enabled(True)


@reinforce
def innocent(model, rollouts):
    assert not torch.is_anomaly_enabled()
    update(model, rollouts)
