"""Plain data shared by the host, the worker and the reports. Standard library only."""
