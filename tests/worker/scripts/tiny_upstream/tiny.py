"""An upstream with three faults. With FIXED=1 in the environment it has none."""

import os

import torch

FIXED = os.environ.get("FIXED") == "1"


def total(logp, mask, scale):
    if FIXED and scale < 0:
        raise ValueError("scale is negative")
    if mask is None:
        return scale * (logp.sum() if FIXED else logp.mean())
    return scale * torch.where(mask, logp, 0).sum()


def looped(logp, mask, scale):
    rows = [row[valid].sum() for row, valid in zip(logp, mask, strict=True)]
    return scale * sum(rows if FIXED else rows[:1])
