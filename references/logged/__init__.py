"""Statistics that trainers log beside the loss. None of them has a gradient."""
