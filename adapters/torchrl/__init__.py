"""torchrl: its losses for language models and for control, and their advantages."""

from rlparity.adapters.torchrl.targets.control import control_catalogue
from rlparity.adapters.torchrl.targets.llm import llm_catalogue
from rlparity.api import Catalogue, Release


def catalogue(release: Release) -> Catalogue:
    llm, control = llm_catalogue(release), control_catalogue(release)
    return Catalogue(
        targets={**llm.targets, **control.targets},
        registered=[*llm.registered, *control.registered],
        left_out={**llm.left_out, **control.left_out},
    )
