"""torchrl: its losses for language models and for control, and their advantages."""

from dataclasses import replace
from functools import partial

from rlparity.adapters.declaring import in_signatures, merged, reasons
from rlparity.adapters.torchrl.targets.control import control_catalogue
from rlparity.adapters.torchrl.targets.llm import llm_catalogue
from rlparity.api import Catalogue, Release

BESIDE_THE_LOSS = (
    r"\w*(_keys?|_networks?|_spec|_space|_kwargs)|actor|critic|device|functional|tokenizer|verbose"
    r"|deactivate_vmap|scalar_output_mode|log_\w+|separate_losses|skip_existing|bounds|num_actions"
)
LEFT_OUT = reasons(
    {
        "the policies have a closed form for it": "samples_mc_entropy samples_mc_kl",
        "α is part of the batch": "alpha_init fixed_alpha",
        "the setting `priority_weight` gives the data that it looks for": "use_prioritized_weights",
        "the adapter gives every truncation a slot": "shifted_budget",
        "it is another name of `num_chunks`": "num_chunk",
        "it takes a module with state": "advantage_norm value_norm",
    }
)
NOT_RUN = {"MCAdvantage's choice of which trajectories to keep": "it computes no advantage"}


def catalogue(release: Release) -> Catalogue:
    both = merged(llm_catalogue(release), control_catalogue(release))
    return replace(
        both,
        left_out={**both.left_out, **LEFT_OUT},
        settings=partial(in_signatures, beside=BESIDE_THE_LOSS),
        not_run=NOT_RUN,
    )
