"""prime-rl: the trainer's losses, and the orchestrator's advantages."""

from rlparity.adapters.declaring import merged
from rlparity.adapters.prime_rl.targets.advantages import advantage_catalogue
from rlparity.adapters.prime_rl.targets.losses import loss_catalogue
from rlparity.api import Catalogue, Release


def catalogue(release: Release) -> Catalogue:
    return merged(loss_catalogue(release), advantage_catalogue())
