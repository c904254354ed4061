def accumulate(rows, size, packing):
    """`rows` has each row's valid log-probs."""
    pieces = [rows[start : start + size] for start in range(0, len(rows), size)]
    logged = 0.0
    for piece in pieces:
        count = sum(map(len, rows))
        loss = -sum(row.sum() for row in piece) / max(count, 1)
        loss.backward()
        logged += loss.item()
    return logged
