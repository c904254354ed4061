"""One folder an upstream: feeds cases to its real code. No mathematics."""
