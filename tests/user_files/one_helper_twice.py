import rlparity
from rlparity.references import BehaviourCloning, Entropy


def masked_mean(terms, mask):
    return terms.where(mask, 0).mean()


@rlparity.target(BehaviourCloning(aggregation="token_mean"))
def cloning(batch):
    return masked_mean(-batch.logp, batch.mask)


@rlparity.target(Entropy(aggregation="token_mean"))
def entropy(batch):
    return masked_mean(batch.entropy, batch.mask)
