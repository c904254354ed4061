"""A policy small enough to train exactly, which shows what a fault in a token loss does."""
