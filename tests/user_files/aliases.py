import rlparity
from rlparity.references import BehaviourCloning

mark = rlparity.target(BehaviourCloning(aggregation="token_sum"))
first = None


@mark
def loss(batch):
    return -batch.logp[batch.mask].sum()


first = loss
made = mark(lambda b: 0)
[mark(lambda b: 1)]
