"""Command line, configuration and environments. Never imports torch."""
