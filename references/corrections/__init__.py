"""Corrections for samples of another policy."""
