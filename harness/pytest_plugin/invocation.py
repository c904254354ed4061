"""What one run of a test suite was asked for."""

import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(kw_only=True)
class Invocation:
    root: Path
    start: Path
    """The working directory before any test could change it."""
    seed: int = field(default_factory=lambda: random.SystemRandom().randrange(10**9))
    cases: int | None = None
    fail_on: Literal["wrong", "fragile"] | None = None
    optional: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    out: Path | None = None
    shared: Path | None = None
    """Where several test processes leave their results. It is made when the first one does."""
