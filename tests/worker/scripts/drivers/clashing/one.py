from math import floor as cut


def size():
    return cut(1.5)


def batch():
    return 7
