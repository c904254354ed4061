import torch

import rlparity
from rlparity.references import BehaviourCloning

mark = rlparity.target(BehaviourCloning(aggregation="token_sum"))


@torch.no_grad()
@mark
def loss(batch):
    return -batch.logp[batch.mask].sum()
