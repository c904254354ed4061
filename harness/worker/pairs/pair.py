"""Two targets side by side: the same cases through both, and the differences that show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from rlparity.api import Option
from rlparity.families import Domain
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.worker.case import Case
from rlparity.worker.generate import build_case
from rlparity.worker.laws import can_split
from rlparity.worker.observe import Observation
from rlparity.worker.pairs.contrast import Mismatch, mismatches
from rlparity.worker.pairs.side import WHOLE, Outline, Side, View, adapter_failed
from rlparity.worker.probes import POISONS
from rlparity.worker.shrink import Shrinker
from rlparity.worker.trial import Trial
from rlparity.worker.variants import nudged, poisonable

OCCASIONS = (
    "ordinary",
    "split",
    "unmasked",
    "twin",
    "ties",
    "empty",
    "finite",
    "poison",
    "detach",
    "validation",
)
"""What a difference needs, the commonest input first."""


@dataclass(frozen=True, eq=False)
class Difference:
    case: Case
    """Its settings are given to both sides, even where they are one side's default."""
    view: View
    output: str
    mismatch: Mismatch
    occasion: str
    old: Observation = field(repr=False)
    new: Observation = field(repr=False)
    recipe: Recipe | None = None
    kept: Settings = field(default_factory=dict)
    """Settings that tell it apart from another change, and so must stay."""


@dataclass(frozen=True)
class Shot:
    case: Case
    views: Sequence[View] | None = None
    """None for those that suit the case."""
    thorough: bool = False
    recipe: Recipe | None = None


class Pair:
    """`new` is in this process, and `old` may be in another."""

    def __init__(self, old: Side, new: Side) -> None:
        self.old, self.new = old, new
        self.before, self.now = old.outline(), new.outline()
        target = replace(
            new.subject.target,
            options=_shared_options(self.before, self.now),
            domain=common_domain(self.before.domain, self.now.domain),
            ranks=self.before.ranks and self.now.ranks,
        )
        self.shared = replace(new.subject, target=target)
        """The new target, narrowed to the inputs and settings that both take."""
        self.outputs: tuple[dict[str, None], dict[str, None]] = {}, {}
        """Those that the old and the new side gave, on calls that both survived."""
        self.raised: str | None = None
        self.failure: str | None = None

    def build(self, recipe: Recipe, settings: Settings) -> Case:
        narrowed = replace(self.shared.target, options=self.new.subject.target.options)
        subject = replace(self.shared, target=narrowed)
        case = build_case(subject, recipe, subject.overrides(settings), self.new.examiner.dtype)
        return replace(case, settings=settings)

    def differences(self, shots: Sequence[Shot]) -> Iterator[Difference]:
        for shot, trial, view, old, new in self.observations(shots):
            for output, mismatch in mismatches(trial, old, new).items():
                occasion = _occasion(trial, view, mismatch)
                yield Difference(shot.case, view, output, mismatch, occasion, old, new, shot.recipe)

    def observations(
        self, shots: Sequence[Shot]
    ) -> Iterator[tuple[Shot, Trial, View, Observation, Observation]]:
        trials = [self.new.trial(shot.case) for shot in shots]
        ours = [self._see(shot, trial) for shot, trial in zip(shots, trials, strict=True)]
        theirs = self.old.see_all([(s.case, list(o)) for s, o in zip(shots, ours, strict=True)])
        for shot, trial, seen, others in zip(shots, trials, ours, theirs, strict=True):
            for (view, new), old in zip(seen.items(), others, strict=True):
                if failed := next(filter(adapter_failed, (old, new)), None):
                    self.failure = self.failure or failed.raised
                    continue
                if old.raised is None and new.raised is None:
                    self.outputs[0].update(dict.fromkeys(old.outputs))
                    self.outputs[1].update(dict.fromkeys(new.outputs))
                elif old.raised is not None:
                    self.raised = self.raised or new.raised
                yield shot, trial, view, replace(old, call=new.call), new

    def again(self, difference: Difference, case: Case) -> Difference | None:
        """The same output under the same view, on another case."""
        if difference.view == "split" and not can_split(self.new.trial(case)):
            return None
        found = self.differences([Shot(case, [difference.view], recipe=difference.recipe)])
        same = next((each for each in found if each.output == difference.output), None)
        return same and replace(same, kept=difference.kept)

    def like(self, lead: Difference, case: Case) -> Difference | None:
        """The same kind of difference, on another case."""
        found = self.again(lead, case)
        if found is None or found.occasion != lead.occasion:
            return None
        same = replace(found.mismatch, field="") == replace(lead.mismatch, field="")
        return found if same else None

    def shrunk(self, lead: Difference) -> Difference:
        best = lead

        def differs(case: Case) -> bool:
            nonlocal best
            # An empty row would make a difference on ordinary input look like a corner case.
            if lead.case.mask.any(1).all() and not case.mask.any(1).all():
                return False
            found = self.like(lead, case)
            if found is None or self.is_on_an_edge(found):
                return False
            best = found
            return True

        family, domain = self.shared.target.family, self.shared.domain
        Shrinker(lead.case, family, domain, differs).shrink(lead.view)
        return best

    def is_on_an_edge(self, difference: Difference) -> bool:
        """A token that lies on an edge may take either branch; moved off it, it may not."""
        if difference.mismatch.aspect != "gradient":
            return False
        if difference.mismatch.breaks or difference.mismatch.mends:
            return False
        return self.again(difference, nudged(difference.case, self.shared.target.family)) is None

    def _see(self, shot: Shot, trial: Trial) -> dict[View, Observation]:
        trial.base = self.new.see(trial, WHOLE)
        views = self._views(trial, shot.thorough) if shot.views is None else shot.views
        return {view: trial.base if view == WHOLE else self.new.see(trial, view) for view in views}

    def _views(self, trial: Trial, thorough: bool) -> list[View]:
        views, case, read = [WHOLE], trial.case, trial.base.read
        if trial.invalid_setting is not None or not trial.tokens or trial.extreme:
            return views
        if self.before.stepwise and can_split(trial):
            views.append("split")
        views += [route for route in self.now.routes if route in self.before.routes]
        if trial.tokens == case.mask.numel():
            both = self.before.optional_mask and self.now.optional_mask
            return views + ["unmasked"] * both
        names = poisonable(case, trial.family, trial.domain, read)
        if thorough:
            views += [f"poison:{name}:{poison}" for name in names for poison in POISONS]
            if any(spec.role == "frozen" and spec.name in read for spec in trial.family.fields):
                views.append("detach")
        elif names:
            name, poison = names[case.seed % len(names)], POISONS[case.seed // len(names) % 4]
            views.append(f"poison:{name}:{poison}")
        return views


def _occasion(trial: Trial, view: View, mismatch: Mismatch) -> str:
    if trial.invalid_setting is not None:
        return "validation"
    if view.startswith(("poison", "detach", "twin")):
        return view.partition(":")[0]
    if not trial.tokens or (trial.has_empty_row and (mismatch.breaks or mismatch.mends)):
        return "empty"
    if trial.extreme:
        return "finite"
    if mismatch.tied:
        return "ties"
    return "ordinary" if view == WHOLE else view


def _shared_options(before: Outline, now: Outline) -> dict[str, Option]:
    shared = {}
    for name, new in now.options.items():
        if (old := before.options.get(name)) is None:
            continue
        theirs, ours = (old.default, *old.values), (new.default, *new.values)
        # A number or a switch suits any version; a word only those that know it.
        values = [v for v in (*new.values, *theirs) if not isinstance(v, str) or v in theirs]
        values = [v for v in dict.fromkeys(values) if not isinstance(v, str) or v in ours]
        invalid = [value for value in new.invalid if value in old.invalid]
        shared[name] = Option(new.default, values, invalid)
    return shared


def common_domain(one: Domain, other: Domain) -> Domain:
    def least(*limits: int | None) -> int | None:
        return min(filter(None, limits), default=None)

    return replace(
        other,
        padding=max(one.padding, other.padding, key=("any", "right", "none").index),
        holes=one.holes and other.holes,
        empty_rows=one.empty_rows and other.empty_rows,
        row_advantages=one.row_advantages or other.row_advantages,
        groups=max(one.groups, other.groups, key=("any", "contiguous", "equal").index),
        min_group=max(one.min_group, other.min_group),
        pairs=one.pairs or other.pairs,
        equal_parts=one.equal_parts or other.equal_parts,
        max_rows=least(one.max_rows, other.max_rows),
        max_width=least(one.max_width, other.max_width),
        dtype=other.dtype or one.dtype,
    )
