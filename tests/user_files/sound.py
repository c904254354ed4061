import rlparity


@rlparity.target()
def sound(batch):
    return batch.logp[batch.mask].sum()
