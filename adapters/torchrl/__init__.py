"""torchrl: its losses for language models and for control, and their advantages."""

from dataclasses import replace
from functools import partial

from rlparity.adapters.declaring import in_signatures, merged
from rlparity.adapters.torchrl.targets.control import control_catalogue
from rlparity.adapters.torchrl.targets.llm import llm_catalogue
from rlparity.api import Catalogue, Release

BESIDE_THE_LOSS = (
    r"\w*(_keys?|_networks?|_spec|_space|_kwargs)|actor|critic|device|functional|tokenizer|verbose"
    r"|deactivate_vmap|scalar_output_mode|log_\w+|separate_losses|skip_existing|bounds|num_actions"
)
NOT_RUN = {"MCAdvantage's choice of which trajectories to keep": "it computes no advantage"}


def catalogue(release: Release) -> Catalogue:
    both = merged(llm_catalogue(release), control_catalogue(release))
    return replace(both, settings=partial(in_signatures, beside=BESIDE_THE_LOSS), not_run=NOT_RUN)
