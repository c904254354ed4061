"""prime-rl: the trainer's losses, the orchestrator's advantages, and the step that joins them."""

from dataclasses import replace

from rlparity.adapters.declaring import merged
from rlparity.adapters.prime_rl.run.reading import reader
from rlparity.adapters.prime_rl.step.targets import step_catalogue
from rlparity.adapters.prime_rl.targets.advantages import advantage_catalogue
from rlparity.adapters.prime_rl.targets.head import HEAD
from rlparity.adapters.prime_rl.targets.losses import loss_catalogue
from rlparity.api import Catalogue, Release


def catalogue(release: Release) -> Catalogue:
    functions = merged(loss_catalogue(release), advantage_catalogue())
    functions = merged(functions, HEAD) if release.at_least(0, 5) else functions
    return replace(merged(functions, step_catalogue(release)), reader=reader(release))
