"""The real training step: its targets, their claims, and what runs in each rank."""
