from math import ceil as cut

max = 3


def size():
    return cut(1.5) * max
