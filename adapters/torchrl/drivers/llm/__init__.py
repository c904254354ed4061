"""Drivers of the losses and advantages for language models."""
