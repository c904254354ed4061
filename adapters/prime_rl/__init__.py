"""prime-rl: the trainer's losses, the orchestrator's advantages, and the step that joins them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from rlparity.adapters.declaring import merged
from rlparity.adapters.prime_rl.run.reading import reader
from rlparity.adapters.prime_rl.step.targets import step_catalogue
from rlparity.adapters.prime_rl.targets.advantages import advantage_catalogue
from rlparity.adapters.prime_rl.targets.head import HEAD
from rlparity.adapters.prime_rl.targets.losses import loss_catalogue
from rlparity.api import Catalogue, Offered, Release, Target


def catalogue(release: Release) -> Catalogue:
    functions = merged(loss_catalogue(release), advantage_catalogue())
    functions = merged(functions, HEAD) if release.at_least(0, 5) else functions
    return replace(
        merged(functions, step_catalogue(release)), settings=_offered, reader=reader(release)
    )


def _offered(targets: Mapping[str, Target]) -> Iterator[Offered]:
    """Each target has every number and switch of its config as an option."""
    return (Offered(name, name, [id]) for id, each in targets.items() for name in each.options)
