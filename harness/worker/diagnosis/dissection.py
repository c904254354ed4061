"""A step's gradient, taken apart into the reference's rows and tokens.

Whatever a loss or an accumulation does, its gradient is a weighted sum of the gradients of the
tokens' log-probs. There are far fewer tokens than parameters, so least squares finds the weights,
and a gradient that no weights give comes from another forward pass.
"""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from rlparity.causes.cause import Explanation
from rlparity.families import Tensors
from rlparity.families.scoring import TRAINED
from rlparity.references import Reference
from rlparity.worker.rule.trial import Trial
from rlparity.worker.sides.prediction import predict
from rlparity.worker.sides.side import Observation
from rlparity.worker.sides.step_prediction import as_it_ran, predict_step, scored_for

CLOSE = 2e-3
"""Looser than the comparison rule, since a fit magnifies rounding."""
MOST_TOKENS = 90
"""Of a case that is taken apart. Each costs three backward passes."""


def is_beyond_any_loss(trial: Trial, allowed: Explanation) -> bool:
    """Then no cause can be fitted to it, since causes change only the loss."""
    reference = trial.reference(trial.subject.main_output, allowed)
    if reference is None or trial.tokens > MOST_TOKENS:
        return False
    return Dissection(trial, trial.base, reference, allowed).has_other_log_probs


class Dissection:
    def __init__(
        self, trial: Trial, seen: Observation, reference: Reference, allowed: Explanation
    ) -> None:
        subject = trial.subject
        self.trial, self.seen, self.reference, self.allowed = trial, seen, reference, allowed
        self.scored = scored_for(subject, seen.call)
        self.call = as_it_ran(subject, self.scored, seen)
        self.on_tokens = predict(reference, trial.family, self.call, allowed)
        self.got = seen.outputs[subject.main_output]
        self.wanted = predict_step(reference, subject, subject.main_output, seen, allowed)
        self.rows = range(len(seen.call.mask))

    @property
    def is_faulty(self) -> bool:
        return not self.trial.ruler.agrees(self.got, self.wanted)

    @property
    def has_other_log_probs(self) -> bool:
        return self.is_by_token and self.row_weights is None and self.token_excess is None

    @property
    def is_by_token(self) -> bool:
        """A loss on whole distributions could give almost any gradient."""
        return self.on_tokens.gradients.keys() <= set(TRAINED)

    def unreached(self) -> list[str]:
        """The parameter tensors that get no gradient, though they should get one."""
        pairs = self.got.beside(self.wanted)
        least = CLOSE * (self.wanted.floor or 0.0)
        return [name for name, got, wanted in pairs if wanted.abs().max() > least and not got.any()]

    def miscomputed(self) -> list[str]:
        """The formula's fields that the trainer worked out, and the model does not bear out."""
        valid, true = self.call.mask, self.call.tensors
        return [
            name
            for name, x in self.seen.computed.items()
            if name in true
            and name in self.on_tokens.read
            and name not in (*self.trial.subject.results, *self.seen.call.tensors)
            and not x[valid].allclose(true[name][valid].double(), atol=CLOSE)
        ]

    @cached_property
    def row_weights(self) -> dict[int, float] | None:
        """How many times each row's own gradient is in the step's. None unless one set of
        weights gives it: a critic's rows of one token and one prompt have the same direction."""
        only = torch.eye(len(self.rows), dtype=torch.float64)
        gradients = self.on_tokens.gradients.items()
        parts = {
            row: {k: torch.einsum("r,r...->r...", only[row], g) for k, g in gradients}
            for row in self.rows
        }
        parts = {row: part for row, part in parts.items() if any(g.any() for g in part.values())}
        excess = self._fitted(list(parts.values()), uniquely=True)
        return None if excess is None else dict(zip(parts, (1 + excess).tolist(), strict=True))

    @cached_property
    def token_excess(self) -> Tensors | None:
        """What the step adds to the reference's gradient on each token's trained fields."""
        if not self.is_by_token:
            return None
        present = self.scored.present
        units = torch.eye(present.numel(), dtype=torch.float64)[present.flatten()]
        found = self._fitted([{k: unit.view(present.shape)} for k in TRAINED for unit in units])
        if found is None:
            return None
        blank, parts = torch.zeros(present.shape, dtype=torch.float64), found.chunk(len(TRAINED))
        return {k: blank.masked_scatter(present, x) for k, x in zip(TRAINED, parts, strict=True)}

    def borrowed(self) -> list[tuple[int, str, int]]:
        """Each row whose gradient is what it would be with another row's field, and whose."""
        if self.token_excess is None or not self.on_tokens.gradients:
            return []
        name, wanted = next(iter(self.on_tokens.gradients.items()))
        got, mask = wanted + self.token_excess[name], self.call.mask
        close = 10 * CLOSE * float(wanted.abs().max())
        frozen = [
            k for k in sorted(self.on_tokens.read) if self.trial.transform.role(k) == "frozen"
        ]

        def fits(row: int, field: str, lender: int) -> bool:
            lent = self.call.tensors[field].clone()
            lent[row] = lent[lender]
            call = replace(self.call, tensors=self.call.tensors | {field: lent})
            then = predict(self.reference, self.trial.family, call, self.allowed).gradients[name]
            both = mask[row] & self.scored.present[lender]
            gap, moved = ((each[row] - got[row])[both].abs() for each in (then, wanted))
            return bool(then[row][both].any() and gap.max() < CLOSE * moved.max())

        off = [row for row in self.rows if (got[row] - wanted[row]).abs().max() > close]
        loans = [[(row, k, n) for k in frozen for n in self.rows if n != row] for row in off]
        found = [loan for each in loans if (loan := next((x for x in each if fits(*x)), None))]
        return found if 2 * len(found) >= len(off) else []

    def _fitted(self, parts: list[Tensors], uniquely: bool = False) -> Tensor | None:
        """The least weights for these gradients on tokens that make up the difference."""
        if not parts or not self.got.finite:
            return None
        gap = self._flat(self.got.gradients) - self._flat(self.wanted.gradients)
        basis = torch.stack([self._flat(self.scored.pulled_back(part)) for part in parts], 1)
        fit = torch.linalg.lstsq(basis, gap[:, None], 1e-7, driver="gelsd")
        weights: Tensor = fit.solution
        if uniquely and fit.rank < len(parts):
            return None
        left = float((basis @ weights[:, 0] - gap).abs().max())
        return weights[:, 0] if left < max(CLOSE * float(gap.abs().max()), 2e-5) else None

    def _flat(self, gradients: Tensors) -> Tensor:
        """Each tensor at its own scale."""
        floor = self.wanted.floor or 1.0
        return torch.cat(
            [
                (gradients.get(name, 0 * wanted) / (wanted.abs().max() + floor)).flatten()
                for name, wanted in self.wanted.gradients.items()
            ]
        )
