"""The user's project: its configuration, pinned versions and profiles."""
