"""Plots of a finding's cause, and the toy training run."""
