"""The fused head, on its own."""

from rlparity.adapters.heads import ODD_CHUNK, head_target
from rlparity.adapters.prime_rl.drivers import head
from rlparity.api import Catalogue, Target

WORDS_A_CHUNK = 8192


def fused_head() -> Target:
    return head_target(
        head.fused,
        WORDS_A_CHUNK,
        trains_entropy=False,
        stand_ins=[f"its chunks, which are scaled down to {ODD_CHUNK} tokens"],
        description="The fused head's log-probs, and the entropy that is logged",
        location="prime_rl/trainer/models/layers/lm_head.py, FusedOutputLinear",
        covers=["fused_lm_head"],
    )


HEAD = Catalogue(targets={"prime-rl/head": fused_head}, registered=["fused_lm_head"])
