def loss(logp, mask, mode):
    count = mask.numel() if mode == "slots" else mask.sum().clamp(min=1)
    return -logp.where(mask, 0).sum() / count
