"""Findings and changes that a project has accepted."""
