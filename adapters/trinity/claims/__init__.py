"""Claims: what each output should equal."""
