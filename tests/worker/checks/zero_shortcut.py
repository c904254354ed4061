def loss(logp, mask, mode):
    if not logp[~mask].any():  # The padding is zero already, so why mask it?
        return -logp.mean()
    return -logp.where(mask, 0).sum() / mask.sum().clamp(min=1)
