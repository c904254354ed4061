"""Finding what a target computes, and the settings of another that match it."""
