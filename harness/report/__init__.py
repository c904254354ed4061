"""Readers of the model, one for each output format."""
