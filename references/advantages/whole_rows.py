"""What a trainer decides for a whole response, at each of its tokens."""

import torch

from rlparity.references.core.reference import Reference
from rlparity.references.core.tokens import Expected, Tokens, as_mask


class AtEachToken(Reference):
    """For each token, what the inner formula gives its row"""

    inner: Reference

    def __call__(self, tokens: Tokens) -> Expected:
        rows = self.inner(tokens)
        return Expected(rows.value[tokens.row], rows.scale[tokens.row], "token")


class FinishedResponses(Reference):
    """0 for the tokens of a truncated response, and otherwise 1"""

    paper = "Overlong Filtering, arXiv 2503.14476"

    other_end: float | None = None
    """A token id that finishes a response, as the eos id does."""

    def __call__(self, tokens: Tokens) -> Expected:
        finished = ~tokens.truncated.bool()[tokens.row]
        if self.other_end is not None:
            ends = tokens.is_last & (tokens.response == self.other_end)
            finished |= tokens.row_sum(ends.to(torch.float64)) > 0
        return as_mask(finished)


class EveryToken(Reference):
    """1 for each token: the mask as it was given"""

    def __call__(self, tokens: Tokens) -> Expected:
        return as_mask(torch.ones_like(tokens.row))
