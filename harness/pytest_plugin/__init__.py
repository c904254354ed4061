"""Checking a user's targets inside their own test process."""
