"""How many cases a run draws. Every pytest process reads this, so it imports nothing."""

DEFAULT_CASES = 40
MAX_CASES = 100_000
