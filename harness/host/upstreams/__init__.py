"""From an upstream's name and version to an environment that a worker can run in."""
