import rlparity
from rlparity.references import BehaviourCloning

mark = rlparity.target(BehaviourCloning(aggregation="token_sum"))


@mark
def loss(batch):
    return -batch.logp[batch.mask].sum()


@mark
def loss(batch):  # noqa: F811
    return -batch.logp[batch.mask].sum()
