"""The one rule for whether two observations differ."""
