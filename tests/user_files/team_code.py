def total(x, mask):
    return x[mask].sum()
