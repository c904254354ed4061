"""The upstream `step` at v1.1, where each function but the first has changed for the worse."""

DEFAULT_SCALE = 2.0


def total(logp, mask):
    return -logp.where(mask, 0).sum()


def mean(logp, mask):
    return total(logp, mask) / mask.numel()


def guarded(logp, mask):
    return -(logp * mask).sum()


def accumulated(parts):
    return sum(total(logp, mask) / mask.sum().clamp(min=1) for logp, mask in parts) / len(parts)


def looped(logp, mask):
    return total(logp[0], mask[0])


def scaled(logp, mask, scale):
    return scale * total(logp, mask)
