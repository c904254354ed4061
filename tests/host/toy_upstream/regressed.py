def loss(logp, mask, mode):
    return -logp.where(mask, 0).sum() / mask.numel()
