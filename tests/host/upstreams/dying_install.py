"""Dies halfway through building an entry of the cache."""

import os

from rlparity.host.upstreams.cache_folder import cached


def build(draft):
    (draft / "half").touch()
    os._exit(9)


cached("overlays", "x", build)
