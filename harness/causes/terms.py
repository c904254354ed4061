"""Known faults in how a term, such as a KL penalty or an entropy bonus, is added to a loss."""

from collections.abc import Callable
from functools import partial

from rlparity.causes.cause import Cause
from rlparity.references import Reference, Scaled, Sum
from rlparity.references.core.conventions import formula_part, parts, with_part


class ScaledTerm(Cause):
    term: str
    """Its formula's name, which a path would not keep where a setting adds another term."""
    by: float

    def reference(self, reference: Reference) -> Reference:
        if (added := _added_terms(reference).get(self.term)) is None:
            return reference
        prefix, part = added
        # Another cause's path into the term must still lead there.
        inner, factor = (part.inner, part.factor) if isinstance(part, Scaled) else (part, 1.0)
        return with_part(reference, prefix, Scaled(inner=inner, factor=factor * self.by))

    def sentence(self, claimed: Reference | None) -> str:
        if self.by == 0:
            return f"Its {self.term} term has no effect."
        if self.by == -1:
            return f"Gives its {self.term} term the opposite sign."
        return f"Weighs its {self.term} term {self.by:g} times as much as it should."


class NoAddedTerm(Cause):
    """None of the terms that it should add to the main one has any effect."""

    def reference(self, reference: Reference) -> Reference:
        for name in _added_terms(reference):
            reference = ScaledTerm(name, 0.0).reference(reference)
        return reference


def _added_terms(reference: Reference) -> dict[str, tuple[str, Reference]]:
    """By name, with their prefixes. A fault in the first term is one of the formula itself."""
    sums = [(prefix, part) for prefix, part in parts(reference) if isinstance(part, Sum)]
    added = [
        (f"{prefix}{side}.", getattr(part, side))
        for prefix, part in sums
        for side in ("first", "second")
    ]
    return {
        type(formula_part(term)).__name__: (prefix, term)
        for prefix, term in added
        if not isinstance(term, Sum) and formula_part(term) is not formula_part(reference)
    }


def term_causes(reference: Reference) -> list[Cause]:
    names = _added_terms(reference)
    singly = [ScaledTerm(name, by) for name in names for by in (0.0, -1.0)]
    return [*singly, *[NoAddedTerm()] * (len(names) > 1)]


def term_weights(reference: Reference) -> list[Callable[[float], Cause]]:
    return [partial(ScaledTerm, name) for name in _added_terms(reference)]
