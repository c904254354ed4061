"""The target of samples/result-1.json, mended."""

import rlparity
from rlparity.references import BehaviourCloning


@rlparity.target(BehaviourCloning(aggregation="token_mean"))
def padded(batch):
    return -batch.logp.where(batch.mask, 0).sum() / batch.mask.sum()
