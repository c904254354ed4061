"""What the worker does for each request of the host."""
