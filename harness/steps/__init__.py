"""Whole training steps: what a trainer is handed in each rank, and what it hands back."""
