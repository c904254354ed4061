"""The user's saved batches: read, validated and laid out for workers."""
