import rlparity
from rlparity.references import KL


@rlparity.target(KL(estimator="k1", against="old_logp", aggregation="token_mean"))
def padded(batch):
    return (batch.logp - batch.old_logp).where(batch.mask, 0).mean()


@rlparity.target()
def critic(batch):
    return batch.values[batch.mask].sum()
