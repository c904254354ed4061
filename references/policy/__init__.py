"""Policy losses of language models."""
