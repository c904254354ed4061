"""Traits of batches and tokens, in words, for a fault that no cause explains."""

from collections.abc import Iterator

import torch
from torch import Tensor

from rlparity.causes.inputs import anchors
from rlparity.families.case import Case


def batch_traits(case: Case, read: frozenset[str]) -> dict[str, bool]:
    """Each completes "batches ..."."""
    (rows, width), tokens = case.mask.shape, int(case.mask.sum())
    groups = case.tensors["group"] if "group" in read else torch.zeros(2)
    tied = case.tensors.get("tied")
    return {
        "for a model with tied embeddings": tied is not None and bool(tied),
        "for a model with untied embeddings": tied is not None and not tied,
        "in float64": case.dtype == torch.float64,
        "in float32": case.dtype == torch.float32,
        "of one row": rows == 1,
        "of several rows": rows > 1,
        "one slot wide": width == 1,
        "more than one slot wide": width > 1,
        "with one valid token": tokens == 1,
        "with padding": tokens < rows * width,
        "with a negative group id": bool((groups < 0).any()),
        "with a group of one": 1 in groups.unique(return_counts=True)[1],
    }


def token_traits(case: Case, read: frozenset[str]) -> Iterator[tuple[str, Tensor]]:
    """Each completes "tokens with ..."."""
    tensors = case.tensors
    if "advantages" in read:
        yield "a positive advantage", tensors["advantages"] > 0
        yield "a negative advantage", tensors["advantages"] < 0
    for anchor in anchors(read):
        yield f"logp above {anchor}", tensors["logp"] > tensors[anchor]
        yield f"logp below {anchor}", tensors["logp"] < tensors[anchor]
    if "logp" in read:
        yield "logp below −10", tensors["logp"] < -10
