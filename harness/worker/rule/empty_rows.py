"""Whether a target counts an empty row in a mean over rows, where its claim allows either."""

from dataclasses import replace

import torch

from rlparity.causes.cause import Explanation
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Settings
from rlparity.references import Reference
from rlparity.references.core.conventions import conventions, with_convention
from rlparity.worker.cases.generate import build_case
from rlparity.worker.sides.local import LocalSide
from rlparity.worker.sides.side import Observation
from rlparity.worker.targets.subject import Subject


class EmptyRows:
    def __init__(self, subject: Subject, side: LocalSide, dtype: torch.dtype | None) -> None:
        self.subject, self.side, self.dtype = subject, side, dtype
        self._seen: dict[str, list[Observation]] = {}

    def settled(
        self, reference: Reference, output: str, settings: Settings, causes: Explanation = ()
    ) -> Reference:
        """The reference, with the target's own choice wherever the claim leaves empty rows open."""
        fields = conventions(reference)
        for path, value in fields.items():
            aggregation = fields.get(path.replace("empty_rows", "aggregation"), "seq_mean")
            # A cause may turn a mean over tokens into one over rows.
            matters = bool(causes) or aggregation != "token_mean"
            if path.endswith("empty_rows") and value is None and matters:
                choice = "count" if self._are_counted(output, settings) else "skip"
                reference = with_convention(reference, path, choice)
        return reference

    def _are_counted(self, output: str, settings: Settings) -> bool:
        """Asked of the target alone, so that another fault in it cannot sway the answer."""
        if repr(settings) not in self._seen:
            self._seen[repr(settings)] = self._with_and_without(settings)
        both = [each.outputs.get(output) for each in self._seen[repr(settings)]]
        sizes = [float(each.value.sum().abs()) for each in both if each is not None]
        return len(sizes) == 2 and sizes[0] < 0.9 * sizes[1]

    def _with_and_without(self, settings: Settings) -> list[Observation]:
        recipe = Recipe(rows=8, layout="full", advantages="positive", magnitude=1.0)
        if self.subject.target.trainer:  # With no regime under which it may mask rows itself.
            regimes = self.subject.target.family.recipes[0].own
            recipe = replace(recipe, own=tuple((name, False) for name, _ in regimes))
        # Half of its groups are emptied, so it cannot have the one group of a run's shape.
        case = build_case(replace(self.subject, run=None), recipe, settings, self.dtype)
        units = self.subject.domain.units(case.tensors)
        kept = [row for unit in units[: max(1, len(units) // 2)] for row in unit]
        mask = torch.zeros_like(case.mask)
        mask[kept] = True
        cases = case.having(mask=mask), self.subject.transform.keeping_rows(case, kept)
        with self.side.insisting():  # A guess here would be a false alarm elsewhere.
            return [self.side(each.call()) for each in cases]
