"""Losses of classic control, on tiny networks."""
