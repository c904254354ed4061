"""Trying a user's own reference once, so that a mistake in it is not blamed on the target."""

import inspect
import traceback
from pathlib import Path

import torch
from torch import Tensor

from rlparity.families import Family, Tensors
from rlparity.families.case import cast_to
from rlparity.families.scoring import Scored
from rlparity.model.recipe import Recipe
from rlparity.references import Expected, Reference, TokenLoss
from rlparity.references.core.conventions import parts
from rlparity.worker.cases.generate import build_case
from rlparity.worker.sides.prediction import FlatFields, valid_tokens
from rlparity.worker.targets.subject import Subject


def mistake_in_references(subject: Subject) -> str | None:
    references = filter(None, (subject.reference(output, {}) for output in subject.target.claims))
    own = [p for each in references for _, p in parts(each) if not _is_ours(type(p).__module__)]
    if not own:
        return None
    tensors = cast_to(torch.float64, build_case(subject, Recipe(), {}).tensors)
    if subject.target.trainer is not None:
        tensors = Scored(tensors, temperature=1.0).fields
    for reference in reversed(own):
        try:
            mistake = _mistake(reference, subject.target.family, tensors)
        except Exception as error:
            mistake = _raised(error, subject.target.family)
        if mistake:
            return f"the reference {type(reference).__name__} {mistake}"
    return None


def _is_ours(module: str) -> bool:
    return module.startswith("rlparity.")


def _mistake(reference: Reference, family: Family, tensors: Tensors) -> str | None:
    tokens, kind = valid_tokens(FlatFields(family, tensors.__getitem__)), type(reference)
    if kind.__call__ is Reference.__call__:
        return "has no __call__(self, tokens); a subclass of TokenLoss needs only terms"
    if isinstance(reference, TokenLoss) and kind.__call__ is TokenLoss.__call__:
        if inspect.getattr_static(kind, "terms") is TokenLoss.terms:
            return "has no method terms(self, tokens)"
        terms: object = reference.terms(tokens)
        if not isinstance(terms, Tensor) or terms.shape != tokens.row.shape:
            return (
                f"gives {_described(terms)} for {len(tokens.row)} tokens: terms returns one "
                "number a token, and `aggregation` does the rest"
            )
    expected: object = reference(tokens)
    if not isinstance(expected, Expected):
        return f"returns {_described(expected)}: return tokens.aggregate(terms, aggregation)"
    shape = {"batch": [], "row": [tokens.rows], "token": [len(tokens.row)]}.get(expected.per)
    if list(expected.value.shape) != shape:
        return f"gives {_described(expected.value)} with per={expected.per!r}, which needs {shape}"
    if not (expected.value.isfinite().all() and expected.scale.isfinite().all()):
        return "is not finite on an ordinary batch"
    return None


def _described(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a tensor of shape {list(value.shape)}"
    return "None" if value is None else f"a {type(value).__name__}"


def _raised(error: Exception, family: Family) -> str:
    places = [
        f" ({Path(frame.f_code.co_filename).name}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not _is_ours(frame.f_globals.get("__name__", ""))
    ]
    text = f"raises {type(error).__name__}: {' '.join(str(error).split())}{''.join(places[-1:])}"
    if "has no field" in str(error):
        return f"{text}. It sees only valid tokens, flat, with {', '.join(family.by_name)}"
    return text
