import math
from functools import cache

SCALE = 2.0


@cache
def run(sign="−", *more, by=3):
    # the reason
    root = math.sqrt(by)
    return {sign: SCALE * root}
