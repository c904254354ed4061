"""Losses that fit data."""
