"""prime-rl: the trainer's losses, and the orchestrator's advantages."""

from rlparity.adapters.prime_rl.targets.advantages import advantage_catalogue
from rlparity.adapters.prime_rl.targets.losses import loss_catalogue
from rlparity.api import Catalogue, Release


def catalogue(release: Release) -> Catalogue:
    losses, advantages = loss_catalogue(release), advantage_catalogue()
    return Catalogue(
        targets={**losses.targets, **advantages.targets},
        registered=[*losses.registered, *advantages.registered],
        left_out={**losses.left_out, **advantages.left_out},
    )
