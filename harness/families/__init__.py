"""Kinds of input, each with its fields, its fixed recipes and its transformations."""

from rlparity.families.batch import Batch
from rlparity.families.domain import Domain
from rlparity.families.family import Family
from rlparity.families.field import Draw, Field, Tensors
from rlparity.families.token_fields import CRITIC, GROUPS, LOGITS, PAIRS, ROLLOUT_LOGP, TOKENS

FAMILIES = {family.name: family for family in (TOKENS, GROUPS, PAIRS, CRITIC, LOGITS)}

__all__ = [
    "CRITIC",
    "FAMILIES",
    "GROUPS",
    "LOGITS",
    "PAIRS",
    "ROLLOUT_LOGP",
    "TOKENS",
    "Batch",
    "Domain",
    "Draw",
    "Family",
    "Field",
    "Tensors",
]
