"""Targets: each joins a driver, its claims and the settings to try."""
