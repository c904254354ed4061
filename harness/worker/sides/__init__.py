"""Whatever answers calls: a target here or in another worker, a formula, a stored witness."""
