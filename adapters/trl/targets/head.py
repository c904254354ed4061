"""The fused head, on its own."""

from rlparity.adapters.heads import head_target
from rlparity.adapters.trl.drivers import head
from rlparity.api import Target


def fused_head() -> Target:
    return head_target(
        head.chunked,
        2 * head.WORDS_A_CHUNK,
        stand_ins=[
            "its chunks, which are scaled down",
            "the GPU, unless the run has one: its form in plain torch runs, not its Triton kernel",
        ],
        description="The fused head's log-probs and entropy",
        location="trl/kernels/chunked_logprob.py, ChunkedLogProbFunction",
    )
