import json
import math
from functools import cache

from rlparity.api import Settings

UNUSED = json.dumps(1)
SCALE: float = 2.0


@cache
def run(sign: str = "−", *more: Settings, by: "int" = 3) -> dict[str, Settings]:
    # the reason
    root: float = math.sqrt(by)  # type: ignore[misc]
    return {sign: SCALE * root}
