"""All that the worker does to a case. Whatever needs a field's name or meaning is here."""

from collections.abc import Collection, Set
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from rlparity.families.case import Case, jittered
from rlparity.families.field import Draw, Tensors
from rlparity.families.group_fields import GROUP, GROUP_SIZE
from rlparity.families.rearranging import Rearranging
from rlparity.families.splits import in_any_parts
from rlparity.model.recipe import Recipe
from rlparity.model.witness import Split
from rlparity.references.core.groups import Groups

LARGEST_GROUP = 32


class Transformations(Rearranging):
    """These suit padded rows of tokens or steps. A family overrides those that do not suit it."""

    switches: ClassVar[tuple[str, ...]] = ("advantages", "entropy")
    """Fields whose zero switches one term of a sum of losses off."""
    outcomes: ClassVar[frozenset[str]] = frozenset({"rewards", "group"})
    """The fields from which a group's advantages are made."""
    attempts: ClassVar[int] = 150
    """At shrinking: enough to halve the largest generated batch to one token several times over."""

    def fit(self, recipe: Recipe) -> Recipe:
        """The nearest recipe that this kind of input has."""
        return recipe

    def in_groups_of(self, size: int, recipe: Recipe) -> Recipe:
        """With a whole and even number of groups, so that two ranks can share them."""
        if GROUP.name not in self.fields:
            return recipe
        size = max(min(size, LARGEST_GROUP), self.domain.min_group)
        rows = 2 * size * max(1, round(recipe.rows / (2 * size)))
        own = dict(recipe.own) | {GROUP_SIZE: size}
        return replace(recipe, rows=rows, groups="equal", own=tuple(own.items()))

    def dealt(self, draw: Draw, tensors: Tensors, ranks: bool) -> Split:
        return in_any_parts(draw, tensors, ranks)

    def anchors(self, present: Collection[str]) -> dict[str, str]:
        """The log-probs that form a ratio, each with the trained field against which they do."""
        return {
            name: spec.ratio_to
            for name, spec in self.fields.items()
            if spec.ratio_to and name in present and spec.ratio_to in present
        }

    def log_ratios(self, case: Case, read: Collection[str]) -> list[Tensor]:
        """For each anchor that was read, with 0 in the masked slots."""
        return [
            torch.where(case.mask, case.tensors[logp] - case.tensors[name], 0.0).double()
            for name, logp in self.anchors(case.tensors).items()
            if name in read
        ]

    def tamed(self, case: Case, most: float) -> Case:
        """No token's log-ratio is larger than `most`."""
        tamed = {}
        for name, trained in self.anchors(case.tensors).items():
            logp, anchor = case.tensors[trained], case.tensors[name]
            tamed[name] = anchor.clamp(logp - most, logp + most).where(case.mask, anchor)
        return case.having(**tamed)

    def on_policy(self, case: Case) -> Case:
        return case.having(old_logp=case.tensors["logp"])

    def at_log_ratio(self, case: Case, anchors: Collection[str], log_ratio: float) -> Case:
        """An on-policy case whose first two rows get that ratio, and the advantages 1 and −1."""
        fields = case.tensors
        advantages, shift = fields["advantages"].clone(), torch.zeros_like(fields["logp"])
        advantages[0], advantages[1], shift[:2] = 1.0, -1.0, log_ratio
        logp = fields["logp"] + shift.clamp(max=0)
        moved = {"logp": logp, "advantages": advantages} | dict.fromkeys(anchors, logp - shift)
        if "rollout_logp" in fields:
            moved["rollout_logp"] = fields["rollout_logp"] - fields["logp"] + logp - shift
        return case.having(**moved)

    def nudged(self, case: Case, step: float, only: Tensor | None = None) -> Case:
        """Trained fields moved down a little, off any edge on which a token happened to lie."""
        trained = {k: x for k, x in case.tensors.items() if self.role(k) == "trained"}
        if only is None:
            return case.having(**{name: x - step for name, x in trained.items()})
        by_slot = {name: x for name, x in trained.items() if x.shape == only.shape}
        return case.having(**{name: x.where(~only, x - step) for name, x in by_slot.items()})

    def role(self, name: str) -> str:
        return "data" if name == "mask" else self.fields[name].role

    def jittered(self, case: Case, draw: int) -> Case:
        eps = torch.finfo(case.dtype).eps
        return case.having(**jittered(case.tensors, eps, case.seed + draw))

    def rounded(self, case: Case, decimals: int) -> Case:
        """With short numbers, and labels counted from 0."""

        def plain(name: str, x: Tensor) -> Tensor:
            if name in self.labels:
                dense: Tensor = x.unique(return_inverse=True)[1]
                return dense
            if x.is_floating_point():
                return x.double().round(decimals=decimals).to(x.dtype) + 0.0
            return x

        *earlier, last = (
            {name: plain(name, x) for name, x in tensors.items()}
            for tensors in (*case.earlier, case.tensors)
        )
        return replace(case, tensors=last, earlier=tuple(earlier))

    def ties(self, case: Case, read: Set[str]) -> tuple[Tensor, Tensor] | None:
        """The rows in groups of one reward, and each reward's size. None if groups play no part."""
        if not self.outcomes <= read & case.tensors.keys():
            return None
        groups, rewards = Groups(case.tensors["group"]), case.tensors["rewards"].double()
        tied = (groups.size > 1) & (groups.max(rewards) == -groups.max(-rewards))
        return tied, rewards.abs().clamp(min=1)

    def untied(self, case: Case, read: Set[str]) -> Case | None:
        """With other rewards in each group of equal ones. None if it has no such group."""
        ties = self.ties(case, read)
        if ties is None or not ties[0].any():
            return None
        (tied, size), rewards = ties, case.tensors["rewards"]
        apart = tied * size * torch.linspace(0, 1, len(rewards))
        return case.having(rewards=rewards + apart.to(rewards.dtype))

    def has_plain_outcomes(self, case: Case, read: Set[str]) -> bool:
        """Right or wrong answers of one length: a mean over tokens then weighs all rows alike."""
        if not self.outcomes <= read & case.tensors.keys() or not case.mask.all():
            return False
        return bool(torch.isin(case.tensors["rewards"], torch.tensor([0.0, 1.0])).all())

    def with_one_reward(self, case: Case) -> Case:
        """The same case, if it has no second kind of reward."""
        second = case.tensors.get("second_rewards")
        has_two = second is not None and second.any()
        return case.having(second_rewards=0 * case.tensors["second_rewards"]) if has_two else case

    def rewarded(self, case: Case) -> Case:
        """The first row's reward is higher, and equal to no other."""
        rewards = case.tensors["rewards"].clone()
        rewards[0] += 0.5
        return case.having(rewards=rewards)

    def shortened(self, case: Case) -> Case:
        """The first row lacks its last valid token."""
        mask = case.mask.clone()
        mask[0, mask[0].nonzero()[-1]] = False
        return case.having(mask=mask)

    def with_exact_rewards(self, case: Case) -> Case:
        """In eighths, so that the mean of equal ones is not rounded."""
        rewards = {k: (8 * x).round() / 8 for k, x in case.tensors.items() if k.endswith("rewards")}
        return case.having(**rewards)

    def with_plainer_models(self, case: Case) -> dict[str, Case]:
        """By what is unusual in the case's model, the case without it."""
        return {}

    def as_its_pipeline_gives(self, tensors: Tensors) -> Tensors:
        """A saved batch, with each row's one advantage in all its slots. Raises ValueError."""
        mask, spread = tensors["mask"], {}
        for name in filter(self.domain.follows_rows, tensors):
            first = tensors[name].gather(1, mask.byte().argmax(1, keepdim=True))
            first = torch.where(mask.any(1, keepdim=True), first, 0)
            if ((tensors[name] != first) & mask).any():
                raise ValueError("it takes one advantage a row, and the batch's vary along a row")
            spread[name] = first.expand(mask.shape)
        return tensors | spread
