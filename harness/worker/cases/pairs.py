"""Few combinations of settings among which every pair of values occurs."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations, product

from rlparity.model.witness import Setting, Settings

Factors = Mapping[str, Sequence[Setting]]
MOST_CANDIDATES = 2000


def covering_pairs(
    factors: Factors,
    allowed: Callable[[Settings], bool] = lambda _: True,
    besides: Iterable[Settings] = (),
    size: int = 2,
) -> list[Settings]:
    """Greedily, the combination with the most pairs that neither it nor `besides` has so far."""

    def pairs_of(settings: Settings) -> set[object]:
        return set(combinations([(k, settings[k]) for k in factors], min(len(factors), size)))

    candidates = [(each, pairs_of(each)) for each in filter(allowed, _candidates(factors))]
    missing = set().union(*(pairs for _, pairs in candidates)).difference(*map(pairs_of, besides))
    chosen = []
    while missing:
        best, pairs = max(candidates, key=lambda each: len(each[1] & missing))
        chosen.append(best)
        missing -= pairs
    return chosen


def covering_values(factors: Factors, allowed: Callable[[Settings], bool]) -> list[Settings]:
    """Fewer still, with each value but the first of its factor."""
    return covering_pairs(factors, allowed, [{k: x[0] for k, x in factors.items()}], size=1)


def _candidates(factors: Factors) -> Iterator[Settings]:
    """Every combination, or where those are too many, one for each pair."""
    if math.prod(map(len, factors.values())) <= MOST_CANDIDATES:
        yield from (dict(zip(factors, each, strict=True)) for each in product(*factors.values()))
        return
    chance = random.Random(0)
    for one, other in combinations(factors, 2):
        for first, second in product(factors[one], factors[other]):
            yield {k: chance.choice(x) for k, x in factors.items()} | {one: first, other: second}
