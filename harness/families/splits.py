"""Ways to deal a case's rows out to ranks and micro-batches."""

from itertools import pairwise

from rlparity.families.field import Draw, Tensors
from rlparity.model.witness import Split


def in_any_parts(draw: Draw, tensors: Tensors, ranks: bool) -> Split:
    units = draw.domain.units(tensors)
    micro_batches = [
        [row for unit in units[start:stop] for row in unit]
        for start, stop in pairwise([0, *_cuts(draw, len(units)), len(units)])
    ]
    half, odd = divmod(len(micro_batches), 2)
    if ranks and draw.recipe.parts == "ranks" and half and not (odd and draw.domain.equal_parts):
        return [micro_batches[:half], micro_batches[half:]]
    return [micro_batches]


def _cuts(draw: Draw, count: int) -> list[int]:
    parts = draw.recipe.parts
    if count < 2:
        return []
    if draw.domain.equal_parts:
        ways = [n for n in range(2, count + 1) if count % n == 0]
        size = count // (ways[0] if parts == "halves" else draw.random.choice(ways[:3]))
        return list(range(size, count, size))
    if parts == "halves":
        return [count // 2]
    if parts == "rows":
        return list(range(1, count, max(1, count // 8)))
    wanted = draw.random.randint(1, 2) + (parts == "ranks")
    return sorted(draw.random.sample(range(1, count), min(count - 1, wanted)))


def in_parts_of_one_size(draw: Draw, tensors: Tensors, ranks: bool) -> Split:
    """As trainers do it: an even share for each rank, cut into micro-batches of one size."""
    rows, least = len(tensors["mask"]), 2 if draw.domain.pairs else 1
    count, parts, evenly = rows // least, draw.recipe.parts, draw.domain.equal_parts
    on_two = ranks and parts == "ranks" and count > 1 and not (evenly and count % 2)
    share = (count + 1) // 2 if on_two else count
    sizes = [n for n in range(1, share) if not (evenly and share % n)] or [share]
    wanted = {"rows": 1, "halves": share / 2}.get(parts, draw.random.choice([2, 3]))
    size, everything = least * min(sizes, key=lambda n: abs(n - wanted)), list(range(rows))
    shares = filter(None, [everything[: least * share], everything[least * share :]])
    return [[own[k : k + size] for k in range(0, len(own), size)] for own in shares]


def in_uneven_shares(draw: Draw, tensors: Tensors, ranks: bool) -> Split:
    """For a trainer that is handed its share, and cuts that up as it likes."""
    rows = list(range(len(tensors["mask"])))
    cuts = [cut for cut in rows[1:] if cut != (len(rows) + 1) // 2] if ranks else []
    cut = draw.random.choice(cuts or [0])
    return [[share] for share in (rows[:cut], rows[cut:]) if share]
