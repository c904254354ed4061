"""Verdicts a second, beside the plain way: one Hypothesis test a check, drawing each element.

Both sides get the same losses, references and shapes, in one process, and are timed in CPU time.
The shapes are capped, since Hypothesis refuses to draw more than about 900 floats an example.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace

import plain_losses
import torch
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from in_process import subject_of
from torch import Tensor

from rlparity.host.limits import DEFAULT_CASES
from rlparity.host.runs.drawing import draw_recipes
from rlparity.model.requests import Plan
from rlparity.references import Reference, Tokens
from rlparity.worker.cases import generate
from rlparity.worker.cases.schedule import drawn_cases, fixed_cases
from rlparity.worker.handlers.check import check_subject
from rlparity.worker.targets.subject import Subject

Tensors = dict[str, Tensor]
RATIO = ("logp", "old_logp", "advantages")
READS = {"ppo": RATIO, "gspo": RATIO, "cispo": RATIO, "k3": ("logp", "ref_logp")}
LARGEST_SHAPES = ((8, 10), (12, 24))


@dataclass(frozen=True)
class PlainChecks:
    """Each method is one check, and says whether it holds."""

    loss: Callable[[SimpleNamespace], Tensor]
    reference: Reference

    def run(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        logp = batch["logp"].clone().requires_grad_()
        value = self.loss(SimpleNamespace(**batch | {"logp": logp}))
        return value.detach(), torch.autograd.grad(value, logp)[0]

    def expected(self, batch: Tensors) -> Tensor:
        mask = batch["mask"]
        flat = {name: tensor[mask] for name, tensor in batch.items()}
        return self.reference(Tokens(flat, mask.nonzero()[:, 0], len(mask))).value

    def runs(self, batch: Tensors) -> bool:
        return self.loss(SimpleNamespace(**batch)).dim() == 0

    def value(self, batch: Tensors) -> bool:
        return torch.allclose(self.loss(SimpleNamespace(**batch)), self.expected(batch))

    def gradient(self, batch: Tensors) -> bool:
        logp = batch["logp"].clone().requires_grad_()
        (wanted,) = torch.autograd.grad(self.expected(batch | {"logp": logp}), logp)
        return torch.allclose(self.run(batch)[1], wanted)

    def padding(self, batch: Tensors) -> bool:
        wider = {name: torch.nn.functional.pad(tensor, (0, 3)) for name, tensor in batch.items()}
        value, gradient = self.run(wider)
        return _same(self.run(batch), (value, gradient[:, :-3]))

    def order(self, batch: Tensors) -> bool:
        value, gradient = self.run({name: tensor.flip(0) for name, tensor in batch.items()})
        return _same(self.run(batch), (value, gradient.flip(0)))

    def purity(self, batch: Tensors) -> bool:
        handed = {name: tensor.clone() for name, tensor in batch.items()}
        self.loss(SimpleNamespace(**handed))
        return all(torch.equal(handed[name], batch[name]) for name in batch)

    def poison(self, batch: Tensors) -> bool:
        logp = batch["logp"].masked_fill(~batch["mask"], torch.nan)
        return _same(self.run(batch), self.run(batch | {"logp": logp}))


CHECKS = ("runs", "value", "gradient", "padding", "order", "purity", "poison")


def _same(one: tuple[Tensor, Tensor], other: tuple[Tensor, Tensor]) -> bool:
    return all(map(torch.allclose, one, other))


def batches(
    shapes: list[tuple[int, int]], fields: tuple[str, ...], by_row: bool
) -> st.SearchStrategy[Tensors]:
    """Only the fields that the loss reads are drawn, and a mask costs one draw a row."""
    log_prob, advantage = st.floats(-8, 0), st.floats(-3, 3)

    @st.composite
    def batch(draw: st.DrawFn) -> Tensors:
        rows, width = draw(st.sampled_from(shapes))
        lengths = draw(st.lists(st.integers(1, width), min_size=rows, max_size=rows))
        tensors = {"mask": torch.arange(width) < torch.tensor(lengths)[:, None]}
        for name in fields:
            element = advantage if name == "advantages" else log_prob
            size = rows if by_row and name == "advantages" else rows * width
            drawn = draw(st.lists(element, min_size=size, max_size=size))
            tensors[name] = (
                torch.tensor(drawn, dtype=torch.float64).view(rows, -1).expand(-1, width)
            )
        return tensors

    return batch()


def plain_verdicts(
    check: Callable[[Tensors], bool], strategy: st.SearchStrategy[Tensors], examples: int
) -> Counter[bool]:
    verdicts: Counter[bool] = Counter()

    @seed(0)
    @settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def test(batch: Tensors) -> None:
        verdicts[check(batch)] += 1

    test()
    return verdicts


def capped_subject(name: str, rows: int, width: int) -> Subject:
    subject = subject_of(getattr(plain_losses, name))
    domain = replace(subject.domain, max_rows=rows, max_width=width)
    return replace(subject, target=replace(subject.target, domain=domain))


def race(subjects: dict[str, Subject]) -> dict[str, object]:
    check_subject(subjects["ppo"], Plan(seed=0, recipes=draw_recipes(1, 1)))  # lazy imports
    generate.shared_case.cache_clear()

    started = time.process_time()
    plan = Plan(seed=0, recipes=draw_recipes(0, DEFAULT_CASES))
    checked = [check_subject(subject, plan) for subject in subjects.values()]
    our_seconds = time.process_time() - started
    ours = sum(r.cases for each in checked for r in each.results if r.check in CHECKS)

    plain: Counter[bool] = Counter()
    started = time.process_time()
    for name, subject in subjects.items():
        planned = [*fixed_cases(subject, {}), *drawn_cases(subject, plan, {})]
        shapes = [(r.rows, r.width) for r in (subject.domain.fit(p.recipe) for p in planned)]
        strategy = batches(shapes, READS[name], subject.domain.row_advantages)
        checks = PlainChecks(getattr(plain_losses, name), subject.reference("loss", {}))
        for check in CHECKS:
            plain += plain_verdicts(getattr(checks, check), strategy, len(shapes))
    plain_seconds = time.process_time() - started

    our_rate, plain_rate = ours / our_seconds, plain.total() / plain_seconds
    return {
        "rlparity: verdicts of the seven shared checks": ours,
        "rlparity: findings": sum(len(each.findings) for each in checked),
        "rlparity: verdicts a CPU second": our_rate,
        "plain: verdicts": plain.total(),
        "plain: failed verdicts": plain[False],
        "plain: verdicts a CPU second": plain_rate,
        "ratio": our_rate / plain_rate,
    }


def measure(small: bool = False) -> dict[str, object]:
    figures: dict[str, object] = {}
    names = ["ppo"] if small else list(READS)
    for rows, width in LARGEST_SHAPES:
        subjects = {name: capped_subject(name, rows, width) for name in names}
        figures |= {f"to {rows}x{width}, {words}": each for words, each in race(subjects).items()}
    return figures
