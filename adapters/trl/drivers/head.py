"""The fused head that TRL's trainers take their log-probs from."""

from typing import Any
from unittest import mock

from torch import Tensor

from rlparity.adapters.heads import ODD_CHUNK
from rlparity.api import Settings

WORDS_A_CHUNK = 100


def chunked(states: Tensor, weight: Tensor, ids: Tensor, settings: Settings) -> Any:
    from trl.kernels import chunked_logprob

    with mock.patch.object(chunked_logprob, "TOKEN_CHUNK_SIZE", ODD_CHUNK):
        given = states, weight, None, ids, settings["temperature"], WORDS_A_CHUNK
        return chunked_logprob.ChunkedLogProbFunction.apply(*given)[:2]


def runs_on_a_cpu() -> bool:
    """It came in 1.15 as a Triton kernel, and later gained a form in plain torch."""
    try:
        from trl.kernels import chunked_logprob
    except ImportError:
        return False
    return hasattr(chunked_logprob, "_forward_tile")
