"""Drivers: they feed cases to the real code."""
