"""One file for each line of `rlparity.model.checks.CHECKS`, with its `CHECK`."""
