"""The upstream `step` at v1.0, where all is sound."""

DEFAULT_SCALE = 1.0


def total(logp, mask):
    return -logp.where(mask, 0).sum()


def mean(logp, mask):
    return total(logp, mask) / mask.sum().clamp(min=1)


def guarded(logp, mask):
    return total(logp, mask)


def accumulated(parts):
    return sum(total(*part) for part in parts) / sum(mask.sum() for _, mask in parts).clamp(min=1)


def looped(logp, mask):
    return sum(total(*row) for row in zip(logp, mask, strict=True))


def scaled(logp, mask, scale):
    if scale < 0:
        raise ValueError("scale is negative")
    return scale * total(logp, mask)
