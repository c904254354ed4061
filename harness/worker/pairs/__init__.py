"""Comparing two targets directly: two versions of one, or two frameworks."""
