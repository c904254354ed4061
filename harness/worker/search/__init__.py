"""The one search: collect mismatches, group them into faults, shrink each, fit an explanation."""
