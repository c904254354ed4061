"""Drivers of the control losses and value estimators."""
