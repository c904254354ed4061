"""DPO, with the rows that share one margin as a convention that a diagnosis can vary."""

from typing import Literal

from rlparity.references.preference import DPO
from rlparity.references.tokens import Expected, Tokens


class PairwiseDPO(DPO):
    """−(1 − ε) · log σ(βh) − ε · log σ(−βh), with h the margin of log(π/π_ref) within a pair"""

    in_words = {
        ("margin", "summed_over_all_pairs"): "Adds up the margins of all pairs before the "
        "sigmoid, so that they count as one pair"
    }

    margin: Literal["one_a_pair", "summed_over_all_pairs"] = "one_a_pair"

    def __call__(self, tokens: Tokens) -> Expected:
        if self.margin == "summed_over_all_pairs":
            fields = {"logp": tokens.logp, "ref_logp": tokens.ref_logp}
            tokens = Tokens(fields, tokens.row % 2, 2)
        return super().__call__(tokens)
