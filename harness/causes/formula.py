"""Known faults in the formula itself: another convention or reference, clips, stop-gradients."""

import contextlib
from collections.abc import Callable
from dataclasses import MISSING, fields, replace
from functools import partial

from torch import Tensor

from rlparity import references
from rlparity.causes.cause import Cause, Lookup
from rlparity.causes.scale import AGGREGATION_IN_WORDS
from rlparity.model.witness import Setting
from rlparity.references import Expected, Reference, Tokens
from rlparity.references.core.conventions import (
    conventions,
    formula_part,
    parts,
    same_path,
    with_convention,
    with_part,
)
from rlparity.references.core.reference import choices
from rlparity.references.policy.ppo import clipped_ratio

_IN_WORDS: dict[tuple[str, object], str] = {
    ("std", "population"): "Divides the variance by n, not n − 1",
    ("std", "sample"): "Divides the variance by n − 1",
    ("std", None): "Does not divide by the standard deviation",
    ("eps_on", "variance"): "Adds eps to the variance, under the square root",
    ("eps_on", "std"): "Adds eps to the standard deviation, outside the square root",
    ("singleton", "reward"): "Gives a group of one its raw reward as advantage",
    ("singleton", "zero"): "Gives a group of one the advantage 0",
    ("multi_step", False): "Discounts an n-step transition by γ, not by γⁿ",
    ("empty_rows", "count"): "Counts empty rows in the mean over rows",
    ("empty_rows", "skip"): "Leaves empty rows out of the mean over rows",
    ("clip_low", None): "Has no lower clip",
    ("clip_high", None): "Has no upper clip",
    ("beta", 0.0): "Leaves out the term that β weighs",
    ("dual_clip", None): "Has no dual clip",
    ("target_network", False): "Bootstraps from the online network, not from the target one",
    ("over_tokens", "mean"): "Averages each response's log-ratios, where it should add them up",
    ("over_tokens", "sum"): "Adds up each response's log-ratios, where it should average them",
}
_NAMES = {
    **{"alpha": "α", "beta": "β", "gamma": "γ", "lam": "λ", "tau": "τ", "eps": "eps"},
    **{"clip_low": "the lower clip", "clip_high": "the upper clip"},
}


class Convention(Cause):
    path: str
    value: Setting

    def reference(self, reference: Reference) -> Reference:
        path = same_path(self.path, conventions(reference))
        return reference if path is None else with_convention(reference, path, self.value)

    def sentence(self, claimed: Reference | None) -> str:
        name = self.path.rpartition(".")[2]
        was = conventions(claimed).get(self.path) if claimed else None
        if name == "aggregation" and {self.value, was} <= set(AGGREGATION_IN_WORDS):
            words = AGGREGATION_IN_WORDS
            return f"Takes {words[str(self.value)]}, not {words[str(was)]}."
        if name == "std" and was is None:
            return "Divides by the standard deviation, which it should not."
        if (name, self.value) in _IN_WORDS:
            return f"{_IN_WORDS[name, self.value]}."
        what = _NAMES.get(name, f"the {_spoken(name)}")
        return f"Computes with {_spoken(self.value)} for {what}, where it should be {_spoken(was)}."


def _spoken(value: object) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return "none" if value is None else str(value).replace("_", " ")


_BOUNDS = (("clip_low", "clip_high"), ("mask_low", "mask_high"), ("tau_positive", "tau_negative"))


class MixedBounds(Cause):
    how: str

    def reference(self, reference: Reference) -> Reference:
        for prefix, part in parts(reference):
            for low, high in _BOUNDS:
                if hasattr(part, low) and hasattr(part, high):
                    a, b = getattr(part, low), getattr(part, high)
                    mixed = {"swapped": (b, a), "low": (a, a), "high": (b, b)}
                    a, b = mixed.get(self.how, (None, None))
                    reference = with_convention(reference, prefix + low, a)
                    reference = with_convention(reference, prefix + high, b)
        return reference

    def sentence(self, claimed: Reference | None) -> str:
        if claimed and hasattr(formula_part(claimed), "tau_positive"):
            if self.how == "swapped":
                return "Has the temperatures for positive and negative advantages swapped."
            return "Uses one temperature for both positive and negative advantages."
        return {
            "swapped": "Has its lower and upper clip swapped.",
            "low": "Clips symmetrically, with the lower bound on both sides.",
            "high": "Clips symmetrically, with the upper bound on both sides.",
            "none": "Does not clip at all.",
        }[self.how]


class OtherReference(Cause):
    name: str

    def reference(self, reference: Reference) -> Reference:
        old, kind = formula_part(reference), getattr(references, self.name)
        spare = {"std": "sample", "eps": 1e-6}
        given = {
            f.name: getattr(old, f.name, spare.get(f.name))
            for f in fields(kind)
            if hasattr(old, f.name) or f.default is MISSING
        }
        return _with_formula(reference, kind(**given))

    def sentence(self, claimed: Reference | None) -> str:
        assert claimed is not None
        was = type(formula_part(claimed)).__name__
        return f"Computes {self.name}, not {was}."


class ClipWithoutMin(Cause):
    """Clips the ratio on both sides whatever the advantage's sign: the min is missing."""

    def reference(self, reference: Reference) -> Reference:
        old = formula_part(reference)
        if type(old) is not references.PPO:
            return reference
        return _with_formula(reference, _ClippedBothWays(**vars(old)))


class _ClippedBothWays(references.PPO):
    def terms(self, tokens: Tokens) -> Tensor:
        return -tokens.advantages * clipped_ratio(tokens, self.clip_low, self.clip_high)


def _with_formula(reference: Reference, formula: Reference) -> Reference:
    old = formula_part(reference)
    return with_part(reference, next(p for p, part in parts(reference) if part is old), formula)


class TraceWithoutDiscount(Cause):
    """Leaves γ out of the trace: later errors decay by λ, not by γλ."""

    def reference(self, reference: Reference) -> Reference:
        for prefix, part in parts(reference):
            if getattr(part, "gamma", 0) and hasattr(part, "lam"):
                lam = vars(part)["lam"] / vars(part)["gamma"]
                reference = with_convention(reference, f"{prefix}lam", lam)
        return reference


class SumForRowMean(Cause):
    """Adds up each row's log-ratios, where the formula averages them over the row's length."""

    def row_mean(self, mean: Tensor, total: Tensor) -> Tensor:
        return total


class MissingStopGradient(Cause):
    """Lacks a stop-gradient: gradient flows through a weight that the formula holds fixed."""

    def stop_gradient(self, stopped: Tensor, live: Tensor) -> Tensor:
        return live


class GradientThroughClip(Cause):
    """Clips the value but not the gradient, which passes straight through."""

    def clip(self, clipped: Tensor, raw: Tensor) -> Tensor:
        return clipped.detach() + (raw - raw.detach())


class DetachedRatio(Cause):
    anchor: str

    def field(self, name: str, lookup: Lookup) -> Tensor:
        if name != self.anchor:
            return lookup(name)
        return lookup(name) + (lookup("logp") - lookup("logp").detach())

    def sentence(self, claimed: Reference | None) -> str:
        return f"Has an extra stop-gradient on the ratio to {self.anchor}."


class NoGradient(Cause):
    """Has an extra stop-gradient: the value is right, but no gradient flows."""

    def result(self, expected: Expected) -> Expected:
        return replace(expected, value=expected.value.detach())


_SIBLINGS = (
    ("PPO", "GSPO", "GSPOToken", "CISPO", "GMPO", "Reinforce"),
    ("GRPOAdvantage", "RLOOAdvantage"),
    ("DPO", "IPO"),
)
GRADIENTS: list[Cause] = [MissingStopGradient(), NoGradient(), GradientThroughClip()]


def formula_causes(reference: Reference) -> list[Cause]:
    causes: list[Cause] = [MixedBounds(how) for how in ("swapped", "low", "high", "none")]
    causes.append(TraceWithoutDiscount())
    for prefix, part in parts(reference):
        for name, allowed in choices(part).items():
            current = getattr(part, name)
            others = [value for value in allowed if value != current]
            if name == "empty_rows":
                # None leaves the choice to the target, so it is neither a fault nor a cause.
                others = [value for value in others if None not in (value, current)]
            if isinstance(current, float) and not allowed:
                others = [0.0 if name == "beta" else None]
            causes += [Convention(prefix + name, value) for value in others]
    own = type(formula_part(reference)).__name__
    causes += [OtherReference(n) for names in _SIBLINGS if own in names for n in names if n != own]
    return [cause for cause in causes if _changes(cause, reference)]


def _changes(cause: Cause, reference: Reference) -> bool:
    with contextlib.suppress(TypeError, ValueError):
        return cause.reference(reference) != reference
    return False


def numeric_conventions(reference: Reference) -> list[Callable[[float], Cause]]:
    return [
        partial(Convention, prefix + name)
        for prefix, part in parts(reference)
        for name, allowed in choices(part).items()
        if not allowed and name != "factor" and isinstance(getattr(part, name), float | None)
    ]
