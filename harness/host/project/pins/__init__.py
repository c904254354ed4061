"""The version of an upstream that a project pins, read from its files at each run."""
