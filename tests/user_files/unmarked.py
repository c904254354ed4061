def cloning(batch):
    return -batch.logp.where(batch.mask, 0).sum() / batch.mask.numel()


def penalty(batch):
    return 0.04 * ((batch.logp - batch.ref_logp)[batch.mask] ** 2 / 2).mean()
