import rlparity.adapters.clashing.two

from . import one


def run():
    size = [size * 2 for size in range(one.size() + 1)]
    return size, rlparity.adapters.clashing.two.size(), f"é{one.batch()}", max(1, 2)
