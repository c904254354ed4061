"""The line at fault and its cure, from the target's own operations and source."""
