"""torchrl: its losses for language models and for control, and their advantages."""

from rlparity.adapters.declaring import merged
from rlparity.adapters.torchrl.targets.control import control_catalogue
from rlparity.adapters.torchrl.targets.llm import llm_catalogue
from rlparity.api import Catalogue, Release


def catalogue(release: Release) -> Catalogue:
    return merged(llm_catalogue(release), control_catalogue(release))
