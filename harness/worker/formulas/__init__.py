"""Fitting a reference's fields, or a target's settings, to another target's numbers."""
