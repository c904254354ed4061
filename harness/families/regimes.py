"""Fixed recipes. Drawing alone reaches some of these regimes once in a hundred cases."""

from rlparity.model.recipe import Recipe

# Ordinary batches on which most faults show. They open a run and make the pool of a diagnosis.
RICH_RECIPES = (
    Recipe(rows=6, width=7, layout="holes", ratios="spread", magnitude=3.0, groups="interleaved"),
    Recipe(rows=8, width=5, layout="both", ratios="edges", parts="ranks", dtype="float64"),
    Recipe(rows=7, width=6, empty="rows", groups="singletons", parts="rows"),
    Recipe(rows=4, width=9, layout="left", ratios="spread", magnitude=18.0, logp="mixed"),
)

SHAPE_RECIPES = (
    Recipe(rows=3, width=2100, layout="holes", parts="halves"),
    Recipe(rows=130, width=12, groups="unequal", parts="ranks"),
    Recipe(rows=4, width=4, layout="full", parts="halves"),
    Recipe(rows=1, width=5, layout="right"),
    Recipe(rows=5, width=1, layout="full"),
    Recipe(rows=1, width=1, layout="full"),
    Recipe(rows=2, width=3, empty="all"),
    Recipe(rows=4, width=5, empty="rows", layout="left", parts="ranks", dtype="float64"),
)

RATIO_RECIPES = (
    Recipe(ratios="zero", logp="certain"),
    Recipe(ratios="tiny", logp="unlikely", dtype="float64"),
    Recipe(rows=12, width=8, ratios="edges", advantages="zeros"),
    Recipe(rows=6, ratios="row", magnitude=18.0, advantages="negative"),
    Recipe(rows=6, ratios="row", magnitude=8.0, advantages="large"),
    Recipe(rows=6, ratios="token", magnitude=18.5, advantages="positive", logp="unlikely"),
    Recipe(logp="mixed", advantages="tiny", rewards="tiny"),
)

EXTREME_RECIPES = (
    Recipe(rows=8, width=3, ratios="token", magnitude=30.0),
    Recipe(rows=8, width=3, ratios="row", magnitude=60.0),
    # With one sign of advantage at a time, since the other makes the true loss overflow.
    *(
        Recipe(rows=4, width=3, ratios=ratios, magnitude=magnitude, advantages=sign)
        for ratios in ("token", "row")
        for sign in ("positive", "negative")
        for magnitude in (100.0, -100.0)
    ),
    # Likely tokens, so that a gate on probabilities drops the very token that overflows.
    Recipe(rows=1, width=3, ratios="token", magnitude=100.0, advantages="positive", logp="certain"),
    Recipe(rows=4, width=3, ratios="token", magnitude=700.0, dtype="float64"),
)

CLOSE_EDGES = "close_edges"
"""A regime: tokens lie so near an edge that a second edge 1e-4 away is told from it."""
CLOSE_RECIPE = Recipe(rows=32, width=2, ratios="edges", dtype="float64", own=((CLOSE_EDGES, True),))

# With no padding and few columns, since each law costs another call.
LARGE_RECIPES = (
    Recipe(rows=4, width=32768, layout="full", rewards="binary", parts="halves"),
    Recipe(rows=1024, width=2, layout="full", rewards="binary", parts="halves"),
)
FEW_RECIPES = (Recipe(rows=3, width=5), Recipe(rows=1, width=4, logp="mixed"))

# For a target with state. Under `ratios="zero"` a measured drift is 0 at every step.
CONSECUTIVE_RECIPES = (
    Recipe(rows=3, width=4),
    Recipe(rows=3, width=4, steps=6),
    Recipe(rows=2, width=3, ratios="tiny", steps=6),
    Recipe(rows=2, width=3, ratios="spread", steps=6),
    Recipe(rows=1, width=2, ratios="zero", steps=200),
    Recipe(rows=1, width=2, steps=100),
)
