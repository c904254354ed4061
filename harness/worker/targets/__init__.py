"""Loading the targets of one source, and describing them."""
