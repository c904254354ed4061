"""The flags that bear on OpenRLHF's update, and the paths that no target runs."""

import re
from collections.abc import Iterator, Mapping

from rlparity.adapters.declaring import reasons
from rlparity.adapters.openrlhf.drivers.flags import Flags
from rlparity.adapters.openrlhf.drivers.loading import flag
from rlparity.api import Offered, Target

SECTIONS = ("algo.", "actor.", "critic.", "reward.")
# Whatever else those sections hold is listed, so a new flag shows without a change here.
BESIDE_THE_LOSS = re.compile(
    r".*\.(num_(nodes|gpus_per_node)|model_name_or_path|remote_url|offload|(adam|muon)\.\w+|optim"
    r"|lr_\w+|min_lr_ratio|max_norm|save_value_network|gradient_checkpointing_reentrant)"
)
LEFT_OUT = reasons(
    {
        "the rollouts are given": "algo.dynamic_filtering_enable algo.dynamic_filtering_range",
        "the rewards are given, with no reward model": "reward.normalize_enable",
        "it says only when the actor's updates begin": "critic.freezing_steps",
        "the tiny model has no experts": "actor.aux_loss_coef",
        "the tiny model sees no images": "actor.freeze_visual_encoder",
    }
)
NOT_RUN = {"ring attention": "it needs GPUs"}


def offered(flags: Flags, targets: Mapping[str, Target]) -> Iterator[Offered]:
    """Flat flags have no section to tell them by, so there only those of the targets are known."""
    if flags.flat:
        for name in dict.fromkeys(name for each in targets.values() for name in each.options):
            yield Offered(f"--{flag(name, True)}", name, ["openrlhf"])
        return
    for name in flags.names():
        if name.startswith(SECTIONS) and not BESIDE_THE_LOSS.fullmatch(name):
            yield Offered(f"--{name}", name, ["openrlhf"])
