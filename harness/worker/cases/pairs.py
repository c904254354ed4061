"""Few combinations of settings among which every pair of values occurs."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, product

from rlparity.model.witness import Setting, Settings


def covering_pairs(
    factors: Mapping[str, Sequence[Setting]], allowed: Callable[[Settings], bool]
) -> list[Settings]:
    """Greedily, the combination with the most pairs that are still missing."""
    every = (dict(zip(factors, values, strict=True)) for values in product(*factors.values()))
    size = min(len(factors), 2)
    candidates = [(each, set(combinations(each.items(), size))) for each in filter(allowed, every)]
    missing, chosen = set().union(*(pairs for _, pairs in candidates)), []
    while missing:
        best, pairs = max(candidates, key=lambda each: len(each[1] & missing))
        chosen.append(best)
        missing -= pairs
    return chosen
