"""The library of known faults, and the search for one that explains a failure."""
