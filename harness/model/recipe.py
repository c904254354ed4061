"""A recipe: the structure of a case and a seed, from which a family fills the tensors."""

from dataclasses import dataclass
from typing import Literal

from rlparity.model.witness import Setting

Layout = Literal["right", "full", "left", "both", "holes"]
Empty = Literal["none", "rows", "all"]
LogProbs = Literal["typical", "certain", "unlikely", "mixed"]
Ratios = Literal["small", "zero", "tiny", "edges", "spread", "token", "row"]
Advantages = Literal["normal", "positive", "negative", "zeros", "large", "tiny"]
Rewards = Literal["normal", "binary", "tiny", "large", "equal", "nearly_equal"]
Groups = Literal["equal", "single", "unequal", "interleaved", "singletons"]
Episodes = Literal["mixed", "unbroken", "terminated", "truncated"]
Parts = Literal["uneven", "halves", "rows", "ranks"]
Precision = Literal["float32", "float64"]

# A clamp at ±20 is common and harmless, so larger log-ratios are judged by `finite` alone.
ORDINARY_LOG_RATIO = 19.0


@dataclass(frozen=True, kw_only=True)
class Recipe:
    rows: int = 4
    width: int = 6
    layout: Layout = "right"
    empty: Empty = "none"
    logp: LogProbs = "typical"
    ratios: Ratios = "small"
    magnitude: float = 3.0
    """The largest log-ratio of the regimes `spread`, `token` and `row`."""
    advantages: Advantages = "normal"
    rewards: Rewards = "normal"
    groups: Groups = "equal"
    episodes: Episodes = "mixed"
    parts: Parts = "uneven"
    dtype: Precision = "float32"
    steps: int = 1
    """Consecutive batches, for a target with state. The last one is judged."""
    history: tuple["Recipe", ...] = ()
    """Batches of other kinds that come first, each for its `steps`, if the target claims state."""
    own: tuple[tuple[str, Setting], ...] = ()
    """Regimes that only one family has, by name. See `Draw.regime`."""
    seed: int = 0
