import rlparity

first = rlparity.target()(lambda batch: (batch.logp * batch.mask).mean())
second = rlparity.target()(lambda batch: batch.logp.sum())
third = rlparity.target()(lambda batch: batch.logp[batch.mask].sum())
