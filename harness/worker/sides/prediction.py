"""What a reference expects of a call, in the padded shapes that the target's outputs have."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import torch
from torch import Tensor

from rlparity.causes.cause import Explanation, Lookup
from rlparity.families import Family, Tensors
from rlparity.families.case import Call, Measurement, cast_to, jittered
from rlparity.references import Expected, Reference, Tokens
from rlparity.references.core.conventions import advanced
from rlparity.references.core.tokens import Aggregation, EmptyRows
from rlparity.worker.sides.side import Observation

# A cause or a fitted field may leave a reference undefined. Then it does not fit.
UNDEFINED = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
JITTERS = 4


@dataclass(frozen=True)
class Prediction(Measurement):
    scale: Tensor = field(kw_only=True)
    weights: Tensor | None = field(kw_only=True)
    """Rows × width. None if there is no gradient to compare."""
    kink_distance: Tensor | None = field(kw_only=True)
    """Rows × width: each token's relative distance to the nearest edge."""
    jump_distance: float = field(kw_only=True)
    """The least distance of any token to an edge at which the value jumps."""
    read: frozenset[str] = field(kw_only=True)
    floor: float | None = field(default=None, kw_only=True)
    """Only of a step's gradient: what rounding is relative to, besides each tensor's own size."""
    noise: Callable[[], Measurement] | None = field(default=None, kw_only=True)
    """How far each entry moves when the inputs move within float32's rounding."""


@dataclass(frozen=True)
class FormulaSide:
    """A reference in the place of a target."""

    reference: Reference
    family: Family
    output: str

    def __call__(self, call: Call) -> Observation:
        predicted = predict(self.reference, self.family, call)
        return Observation(call, {self.output: predicted}, predicted.read)


class FlatFields(dict[str, Tensor]):
    """A batch's fields without their masked slots, flattened on first use."""

    def __init__(self, family: Family, lookup: Lookup) -> None:
        self.family, self.lookup = family, lookup
        self.mask = lookup("mask")

    def __missing__(self, name: str) -> Tensor:
        is_slot = self.family.by_name[name].axis == "slot"
        self[name] = self.lookup(name)[self.mask] if is_slot else self.lookup(name)
        return self[name]


def valid_tokens(fields: FlatFields) -> Tokens:
    return Tokens(fields, fields.mask.nonzero()[:, 0], len(fields.mask))


def after_steps(reference: Reference, family: Family, earlier: Sequence[Tensors]) -> Reference:
    for tensors in earlier:
        fields = FlatFields(family, cast_to(torch.float64, tensors).__getitem__)
        reference = advanced(reference, valid_tokens(fields))
    return reference


class FaultyTokens(Tokens):
    """Tokens whose operations go wrong as the causes say."""

    def __init__(self, fields: FlatFields, causes: Explanation, true_mask: Tensor) -> None:
        super().__init__(fields, fields.mask.nonzero()[:, 0], len(fields.mask))
        self._mask, self._causes, self._true_mask = fields.mask, causes, true_mask
        self._masked_steps = {cause.keeps_true_mask for cause in causes}

    def counted(self, x: Tensor) -> Tensor:
        return x[self._true_mask[self._mask]] if "statistics" in self._masked_steps else x

    def weights(self, aggregation: Aggregation, empty_rows: EmptyRows | None = None) -> Tensor:
        weights = super().weights(aggregation, empty_rows)
        if "aggregate" in self._masked_steps:
            valid = Tokens({}, self._true_mask.nonzero()[:, 0], self.rows)
            weights = torch.zeros_like(weights).masked_scatter(
                self._true_mask[self._mask], valid.weights(aggregation, empty_rows)
            )
        for cause in self._causes:
            weights = cause.weights(weights, self._mask)
        return weights

    def aggregate(
        self, terms: Tensor, aggregation: Aggregation, empty_rows: EmptyRows | None = None
    ) -> Expected:
        for cause in self._causes:
            terms = cause.terms(terms)
        return super().aggregate(terms, aggregation, empty_rows)

    def stop_gradient(self, x: Tensor) -> Tensor:
        stopped = super().stop_gradient(x)
        for cause in self._causes:
            stopped = cause.stop_gradient(stopped, x)
        return stopped

    def clip(self, x: Tensor, low: float | None, high: float | None) -> Tensor:
        clipped = super().clip(x, low, high)
        for cause in self._causes:
            clipped = cause.clip(clipped, x)
        return clipped

    def row_mean(self, x: Tensor) -> Tensor:
        mean = super().row_mean(x)
        for cause in self._causes:
            mean = cause.row_mean(mean, self.row_sum(x))
        return mean


def predict(
    reference: Reference,
    family: Family,
    call: Call,
    causes: Explanation = (),
    gradients: bool = True,
) -> Prediction:
    on = partial(_predict, reference, family, causes, gradients)
    exact = on(call)
    return replace(exact, noise=cache(partial(_noise, on, call, exact)))


def _noise(on: Callable[[Call], Prediction], call: Call, exact: Measurement) -> Measurement:
    # Of float64 input too, because a cast inside the target is invisible.
    eps, tensors = torch.finfo(torch.float32).eps, cast_to(torch.float64, call.tensors)
    value = torch.zeros_like(exact.value)
    gradients = {name: torch.zeros_like(each) for name, each in exact.gradients.items()}

    def further(so_far: Tensor, one: Tensor, other: Tensor) -> Tensor:
        return so_far.maximum((one - other).abs().nan_to_num(0, 0))

    for draw in range(JITTERS):
        try:
            moved = on(replace(call, tensors=jittered(tensors, eps, draw)))
        except (*UNDEFINED, AssertionError):  # It may insist on rewards of exactly 0 or 1.
            continue
        value = further(value, moved.value, exact.value)
        for name in gradients.keys() & moved.gradients.keys():
            gradients[name] = further(gradients[name], moved.gradients[name], exact.gradients[name])
    return Measurement(value, gradients)


def _predict(
    reference: Reference, family: Family, causes: Explanation, gradients: bool, call: Call
) -> Prediction:
    leaves: Tensors = {}

    def float64(name: str) -> Tensor:
        tensor = leaves.get(name, call.tensors[name])
        if name in leaves or not tensor.is_floating_point():
            return tensor
        tensor = tensor.double()
        if gradients and family.by_name[name].role == "trained":
            tensor = leaves[name] = tensor.detach().requires_grad_()
        return tensor

    lookup: Lookup = float64
    for cause in causes:
        reference, lookup = cause.reference(reference), partial(cause.field, lookup=lookup)
    parts = next(filter(None, (cause.parts(call, reference) for cause in causes)), None)
    factor = math.prod(cause.factor(call) for cause in causes)
    with torch.enable_grad():
        evaluate = partial(_evaluate, reference, family, causes)
        if parts is None:
            whole = evaluate(lookup, call.mask, factor)
        else:
            pieces = [
                evaluate(partial(_rows, family, lookup, rows), call.mask[rows], factor * weight)
                for rows, weight in parts
            ]
            whole = _joined(pieces, [rows for rows, _ in parts])
        found: Tensors = {}
        if whole.weights is not None and whole.value.requires_grad:
            grads = torch.autograd.grad(whole.value.sum(), list(leaves.values()), allow_unused=True)
            found = {k: g for k, g in zip(leaves, grads, strict=True) if g is not None}
    return replace(whole, value=whole.value.detach(), gradients=found)


def _rows(family: Family, lookup: Lookup, rows: list[int], name: str) -> Tensor:
    return lookup(name) if family.axis(name) == "shared" else lookup(name)[rows]


def _evaluate(
    reference: Reference,
    family: Family,
    causes: Explanation,
    lookup: Lookup,
    true_mask: Tensor,
    factor: float,
) -> Prediction:
    fields = FlatFields(family, lookup)
    tokens = FaultyTokens(fields, causes, true_mask) if causes else valid_tokens(fields)
    expected = reference(tokens)
    for cause in causes:
        expected = cause.result(expected)
    if factor != 1.0:
        expected = expected * factor

    def padded(flat: Tensor, filler: float = 0.0) -> Tensor:
        return flat.new_full(fields.mask.shape, filler).masked_scatter(fields.mask, flat)

    value, scale = expected.value, expected.scale.detach()
    if expected.per == "token":
        value, scale = padded(value), padded(scale.expand_as(value))
    kinks, jump = None, math.inf
    if tokens.edges and len(tokens.row):
        # An edge on trailing dimensions, such as an action's, counts for its whole token.
        distances = [e.margin.abs().reshape(len(tokens.row), -1).amin(1) for e in tokens.edges]
        kinks = padded(torch.stack(distances).amin(0), math.inf)
        jumps = [d for d, edge in zip(distances, tokens.edges, strict=True) if edge.jumps]
        jump = float(torch.cat(jumps).min()) if jumps else math.inf
    weights = None if expected.weights is None else padded(expected.weights.detach())
    return Prediction(
        value,
        scale=scale,
        weights=weights,
        kink_distance=kinks,
        jump_distance=jump,
        read=frozenset(fields),
    )


def _joined(pieces: list[Prediction], parts: list[list[int]]) -> Prediction:
    """Scalars are summed; whatever is given by row goes back to its rows."""
    order = torch.tensor([row for rows in parts for row in rows]).argsort()

    def join(tensors: list[Tensor]) -> Tensor:
        return torch.stack(tensors).sum() if tensors[0].dim() == 0 else torch.cat(tensors)[order]

    weights = [piece.weights for piece in pieces if piece.weights is not None]
    kinks = [
        torch.full_like(weight, math.inf) if piece.kink_distance is None else piece.kink_distance
        for piece, weight in zip(pieces, weights, strict=False)
    ]
    return Prediction(
        join([piece.value for piece in pieces]),
        scale=join([piece.scale for piece in pieces]),
        weights=join(weights) if weights else None,
        kink_distance=join(kinks) if kinks else None,
        jump_distance=min(piece.jump_distance for piece in pieces),
        read=pieces[0].read,
    )
