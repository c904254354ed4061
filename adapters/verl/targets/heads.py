"""The heads of `use_fused_kernels`, one for each `impl_backend`."""

from rlparity.adapters.hardware import triton_interpreter
from rlparity.adapters.heads import ODD_CHUNK, head_target
from rlparity.adapters.verl.drivers import heads
from rlparity.api import Release, Target

WORDS_A_SPLIT = 1024


def in_torch(_: Release) -> Target:
    return head_target(
        heads.in_torch,
        WORDS_A_SPLIT,
        stand_ins=[f"its chunks, which are scaled down to {ODD_CHUNK} tokens"],
        requires={"use_fused_kernels": True},
        description="The fused head's log-probs and entropy, in plain torch",
        location="verl/utils/experimental/torch_functional.py, FusedLinearForPPO",
        covers=["fused_head/torch"],
    )


def in_triton(_: Release) -> Target:
    return head_target(
        heads.in_triton,
        WORDS_A_SPLIT,
        slow=True,
        stand_ins=triton_interpreter.stand_ins(),
        requires={"use_fused_kernels": True, "impl_backend": "triton"},
        description="The fused head's log-probs and entropy, in Triton",
        location="verl/utils/kernel/linear_cross_entropy.py, LinearCrossEntropy",
        covers=["fused_head/triton"],
    )
