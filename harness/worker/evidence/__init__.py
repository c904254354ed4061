"""From a fault to what a reader sees: a witness, sentences, sizes and plots."""
