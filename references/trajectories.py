"""Group advantages of rows that hold a reward at every step."""

from dataclasses import replace
from typing import Literal

from rlparity.references.base import Reference
from rlparity.references.groups import GRPOAdvantage
from rlparity.references.tokens import Expected, Tokens


class TrajectoryAdvantage(Reference):
    """The group advantage of each row's return; with none, of each step among the group's"""

    paper = "arXiv 2402.03300, outcome and process supervision"
    family = "groups"

    inner: GRPOAdvantage
    row_return: Literal["sum", "max", "mean"] | None

    def __call__(self, tokens: Tokens) -> Expected:
        steps, row = tokens.token_rewards, tokens.row
        if self.row_return is None:
            pooled = Tokens({"rewards": steps, "group": tokens.group[row]}, row, len(row))
            return replace(self.inner(pooled), per="token")
        how = "amax" if self.row_return == "max" else self.row_return
        returns = steps.new_zeros(tokens.rows).scatter_reduce(
            0, row, steps, how, include_self=False
        )
        by_row = self.inner(Tokens({"rewards": returns, "group": tokens.group}, row, tokens.rows))
        # Steps that cancel leave a return whose rounding error is relative to their own size.
        cancelled = (steps.abs().max() / returns.abs().max()).nan_to_num(1.0, 1.0).clamp(min=1)
        return Expected(by_row.value[row], by_row.scale[row] * cancelled, "token")
