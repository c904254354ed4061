"""Known faults in how terms are added up: denominators, factors and micro-batches."""

from itertools import zip_longest

import torch
from torch import Tensor

from rlparity.causes.cause import Cause, Parts
from rlparity.families.case import Call
from rlparity.references import Reference
from rlparity.references.core.conventions import conventions, formula_part

AGGREGATION_IN_WORDS = {
    "token_mean": "the mean over valid tokens",
    "token_sum": "the sum over tokens",
    "seq_mean_token_mean": "the mean over rows of each row's mean",
    "seq_mean_token_sum": "the mean over rows of each row's sum",
    "seq_sum_token_mean": "the sum over rows of each row's mean",
    "per_row_mean": "one mean a row",
    "per_row_sum": "one sum a row",
    "per_token": "one term a token",
}


def _instead(claimed: Reference | None) -> str:
    aggregation = getattr(claimed and formula_part(claimed), "aggregation", "token_mean")
    if aggregation == "token_mean":
        return "not the number of valid tokens"
    return f"where it should take {AGGREGATION_IN_WORDS[aggregation]}"


class Denominator(Cause):
    def count(self, mask: Tensor) -> float:
        raise NotImplementedError

    def weights(self, weights: Tensor, mask: Tensor) -> Tensor:
        return torch.full_like(weights, 1 / max(self.count(mask), 1))


class PaddedSize(Denominator):
    def count(self, mask: Tensor) -> float:
        return mask.numel()

    def sentence(self, claimed: Reference | None) -> str:
        return f"Divides by the padded size, {_instead(claimed)}: it shrinks as padding grows."


class PaddedRows(Denominator):
    def count(self, mask: Tensor) -> float:
        return int(mask.any(1).sum()) * mask.shape[1]

    def sentence(self, claimed: Reference | None) -> str:
        return f"Divides by the padded width times the non-empty rows, {_instead(claimed)}."


class LongestRow(Denominator):
    def count(self, mask: Tensor) -> float:
        return len(mask) * int(mask.sum(1).max())

    def sentence(self, claimed: Reference | None) -> str:
        return f"Divides by the rows times the longest row's length, {_instead(claimed)}."


class OffByOne(Cause):
    by: int
    of: str

    def weights(self, weights: Tensor, mask: Tensor) -> Tensor:
        lengths = mask.sum(1, keepdim=True).expand_as(mask)[mask]
        count = {"tokens": mask.sum(), "rows": mask.any(1).sum(), "row's tokens": lengths}[self.of]
        return weights * count / (count + self.by).clamp(min=1)

    def sentence(self, claimed: Reference | None) -> str:
        return f"Divides by n {'+' if self.by > 0 else '−'} 1, not by the number n of {self.of}."


_COUNTS = {
    "width": "the padded width",
    "rows": "the number of rows",
    "tokens": "the number of valid tokens",
    "micro-batches": "the number of micro-batches",
    "ranks": "the number of ranks",
}


class ExtraFactor(Cause):
    needs_reference = False

    count: str
    divides: bool

    def factor(self, call: Call) -> float:
        split = call.split or [[[]]]
        count = {
            "width": call.mask.shape[1],
            "rows": len(call.mask),
            "tokens": max(int(call.mask.sum()), 1),
            "micro-batches": sum(map(len, split)),
            "ranks": len(split),
        }[self.count]
        return 1 / count if self.divides else count

    def sentence(self, claimed: Reference | None) -> str:
        return f"Is {'divided' if self.divides else 'multiplied'} by {_COUNTS[self.count]}."


class ConstantFactor(Cause):
    needs_reference = False

    by: float

    def factor(self, call: Call) -> float:
        return self.by

    def sentence(self, claimed: Reference | None) -> str:
        if self.by == -1:
            return "Has the opposite sign."
        return f"Is {self.by:g} times the reference: a constant factor."


class StatisticsByMicroBatch(Cause):
    """Takes its batch statistics within each micro-batch, so they depend on the split."""

    def parts(self, call: Call, reference: Reference | None) -> Parts:
        if reference is None or call.split is None:
            return []
        settled = {path.rpartition(".")[2]: v for path, v in conventions(reference).items()}
        aggregation, counts = settled.get("aggregation", ""), call.mask.sum(1)
        if aggregation.startswith("seq_mean"):
            counts = counts >= (settled.get("empty_rows") != "count")
        is_mean = aggregation.startswith(("seq_mean", "token_mean"))
        return [
            (rows, float(counts[rows].sum() / counts.sum()) if is_mean else 1.0)
            for rank in call.split
            for rows in rank
        ]


class SummedMicroBatches(Cause):
    """Normalises each micro-batch by its own count and adds them up:
    it is multiplied by the number of micro-batches."""

    needs_reference = False

    def parts(self, call: Call, reference: Reference | None) -> Parts:
        split = call.split or []
        return [(rows, 1 / len(split)) for rank in split for rows in rank]


class MeanOfMeans(Cause):
    """Takes a mean of means:
    each micro-batch is computed alone and all weigh the same, whatever they hold."""

    needs_reference = False

    def parts(self, call: Call, reference: Reference | None) -> Parts:
        split = call.split or []
        return [(rows, 1 / (len(split) * len(rank))) for rank in split for rows in rank]


class MeanOfFilledMeans(Cause):
    """Takes a mean of means: each micro-batch that holds a token is computed alone,
    and all of those weigh the same."""

    needs_reference = False

    def parts(self, call: Call, reference: Reference | None) -> Parts:
        split, parts = call.split or [], []
        for rank in split:
            filled = [rows for rows in rank if call.mask[rows].any()]
            parts += [
                (rows, 1 / (len(split) * len(filled)) if rows in filled else 0.0) for rows in rank
            ]
        return parts


class MeanOfRounds(Cause):
    """Counts over all ranks, but only within each round of micro-batches,
    and all rounds weigh the same: a mean of means."""

    needs_reference = False

    def parts(self, call: Call, reference: Reference | None) -> Parts:
        rounds = list(zip_longest(*call.split or [], fillvalue=list[int]()))
        return [([row for rows in each for row in rows], 1 / len(rounds)) for each in rounds]


# Right for a mean over rows, so only a reference can tell that it is the fault.
class MeansWeightedByRows(Cause):
    """Computes each micro-batch alone and weights it by its rows: a mean of means."""

    def parts(self, call: Call, reference: Reference | None) -> Parts:
        total = len(call.mask)
        return [(rows, len(rows) / total) for rank in call.split or [] for rows in rank]


class MeanOfRanks(Cause):
    """Normalises each rank by its own count and averages the ranks: a mean of means."""

    needs_reference = False

    def parts(self, call: Call, reference: Reference | None) -> Parts:
        split = call.split or []
        return [([row for rows in rank for row in rows], 1 / len(split)) for rank in split]


DENOMINATORS: list[Cause] = [PaddedSize(), PaddedRows(), LongestRow()]
DENOMINATORS += [OffByOne(by, of) for of in ("tokens", "rows", "row's tokens") for by in (-1, 1)]
MICRO_BATCHES: list[Cause] = [
    SummedMicroBatches(),
    MeanOfMeans(),
    StatisticsByMicroBatch(),
    MeansWeightedByRows(),
    MeanOfRanks(),
    MeanOfRounds(),
    MeanOfFilledMeans(),
]
EXTRA_FACTORS: list[Cause] = [
    ExtraFactor(count, divides) for count in _COUNTS for divides in (True, False)
]
OF_RANKS: list[Cause] = [MeanOfRanks(), ExtraFactor("ranks", True), ExtraFactor("ranks", False)]
