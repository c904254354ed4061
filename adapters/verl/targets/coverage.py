"""The settings that bear on verl's update, and the paths that no target runs."""

import re
from collections.abc import Iterator, Mapping

from rlparity.adapters.verl.drivers import shipped
from rlparity.adapters.verl.step.config import ACTOR, CORRECTION
from rlparity.api import Offered, Target

SECTIONS = (ACTOR, f"{ACTOR}.policy_loss", "algorithm", "algorithm.kl_ctrl", CORRECTION, "critic")
# Whatever else a section holds is listed, so a new key shows without a change here.
BESIDE_THE_LOSS = re.compile(
    r"_target_|enable|rollout_n|\w*(batch_size|token_len)\w*|\w*seed|shuffle|ppo_epochs|grad_clip"
    r"|use_torch_compile|freeze_vision_tower|\w*(checkpointing|chunking|chunk_size)|calculate_\w+"
)
NOT_RUN = {
    "distillation as a reward": "it needs a teacher's server",
    "one GRPO advantage shared among a session's outputs": "each rollout here has one output",
    "the Megatron engine's own scaling of the loss": "it needs GPUs",
}


def offered(_: Mapping[str, Target]) -> Iterator[Offered]:
    for path in SECTIONS:
        try:
            section = shipped.section(path)
        except KeyError:
            continue
        targets = ("verl/value", "verl/step/critic") if path == "critic" else ("verl",)
        for name, value in section.items():
            if not isinstance(value, dict) and not BESIDE_THE_LOSS.fullmatch(name):
                yield Offered(f"{path}.{name}", "kl_ctrl.type" if name == "type" else name, targets)
