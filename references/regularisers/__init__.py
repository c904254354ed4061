"""KL penalties and entropy."""
