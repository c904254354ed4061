"""A witness's batches as literal tensors, and the calls of the target on them."""

from dataclasses import replace
from itertools import groupby

import torch

from rlparity.model.findings import Finding
from rlparity.model.witness import Array, Exhibit
from rlparity.worker.scripts.driver import Driver, literal
from rlparity.worker.search.table import TABLE, parse_probe
from rlparity.worker.targets.subject import Subject

_NON_FINITE = {"nan": "torch.nan", "inf": "torch.inf", "-inf": "-torch.inf"}
_LINE = 92
_GRADIENTS_OF = """def gradients_of(value, fields):
    leaves = {name: x for name, x in fields.items() if x.is_floating_point()}
    for leaf in leaves.values():
        leaf.grad = torch.zeros_like(leaf)
    if value.requires_grad:
        value.sum().backward(retain_graph=True)
    return {name: leaf.grad.clone() for name, leaf in leaves.items()}"""


class Calls:
    def __init__(self, subject: Subject, finding: Finding, driver: Driver) -> None:
        self.subject, self.finding, self.driver = subject, finding, driver
        self.witness = finding.witness
        self.exhibits = finding.witness.exhibits
        self.check, self.probe = TABLE[self.witness.check], parse_probe(self.witness.probe)
        self.has_steps = any(recipe.steps > 1 for recipe in subject.target.family.recipes)

    def fields(self, exhibit: Exhibit) -> str:
        """The variable that holds an exhibit's tensors."""
        first = self.exhibits[0]
        same = (exhibit.batch, exhibit.differentiated) == (first.batch, first.differentiated)
        return "first" if same else "second"

    def mask(self, exhibit: Exhibit) -> str:
        return f'{self.fields(exhibit)}["mask"]'

    def call(self, exhibit: Exhibit, batch: str | None = None) -> str:
        fields = self.fields(exhibit)
        step = f", earlier_steps={len(exhibit.earlier)}" * self.has_steps
        given = batch or f"batch_of({fields}{', omit_mask=True' * exhibit.omit_mask}{step})"
        if exhibit.split is not None:
            parts = [[f"batch_of({fields}, {rows}{step})" for rows in r] for r in exhibit.split]
            ranks = map(", ".join, parts)
            given = f"[{', '.join(f'[{rank}]' for rank in ranks)}]"
        elif self.subject.target.run is None and exhibit.twin is None:
            given = f"[[{given}]]"
        return self.driver.call(given, twin=exhibit.twin is not None)

    def earlier(self, exhibit: Exhibit) -> list[str]:
        """The calls that come before an exhibit's own."""
        lines, done = [], 0
        for batch, alike in groupby(exhibit.earlier):
            step, times = replace(exhibit, batch=batch, split=None), len(list(alike))
            count = done if times == 1 else "count"
            given = f"batch_of(earlier{f', earlier_steps={count}' * self.has_steps})"
            loop = f"for count in range({done}, {done + times}):\n    " * (times > 1)
            lines += ["earlier = dict(", *self._tensors(step), ")", loop + self.call(step, given)]
            done += times
        return lines

    def value(self, exhibit: Exhibit) -> str:
        """The finding's output, in the shape in which it is judged."""
        text = f"{self.call(exhibit)}[{literal(self.finding.output)}]"
        if self.subject.is_metric(self.finding.output):
            text = f"torch.as_tensor({text})"
        dimensions = depth(exhibit.observed.value) if exhibit.observed else 0
        if dimensions == 2:
            return text if self.probe.reads_filler else f"{text}.where({self.mask(exhibit)}, 0)"
        return f"{text}.flatten()" if dimensions else text

    def inputs(self, used_in: str) -> list[str]:
        lines = []
        for name, exhibit in {self.fields(each): each for each in self.exhibits}.items():
            if name in used_in:
                lines += [f"{name} = dict(", *self._tensors(exhibit), ")"]
        return lines

    def _tensors(self, exhibit: Exhibit) -> list[str]:
        lines = []
        for name, array in exhibit.batch.items():
            dtype = self.witness.case.dtype if isinstance(_first(array), float | str) else "float32"
            options = "" if dtype == "float32" else f", dtype=torch.{dtype}"
            options += ", requires_grad=True" * (name in exhibit.differentiated)
            lines.append(f"    {name}=torch.tensor({array_literal(array, '    ')}{options}),")
        return lines

    def helpers(self, used_in: str) -> list[str]:
        return [self._batch_of(), *([_GRADIENTS_OF] if "gradients_of(" in used_in else [])]

    def _batch_of(self) -> str:
        family = self.subject.target.family
        parameters, copied, flag = "fields", "x", ""
        if any(each.split for each in self.exhibits):
            shared = [name for name in self.exhibits[0].batch if family.axis(name) == "shared"]
            parameters += ", rows=slice(None)"
            copied = f"(x if name in {literal(shared)} else x[rows])" if shared else "x[rows]"
        if self.subject.target.optional_mask or "omit_mask" in self.driver.source:
            parameters, flag = f"{parameters}, omit_mask=False", ", omit_mask=omit_mask"
        if self.has_steps:
            parameters += ", earlier_steps=0"
            flag += ", earlier_steps=earlier_steps"
        copies = f"{{name: {copied}.clone() for name, x in fields.items()}}"
        return f"def batch_of({parameters}):\n    return SimpleNamespace(**{copies}{flag})"


def array_literal(array: Array, indent: str = "") -> str:
    if not isinstance(array, list):
        return _NON_FINITE[array] if isinstance(array, str) else repr(array)
    rows = [array_literal(row, f"{indent}    ") for row in array]
    if depth(array) == 1 or sum(map(len, rows)) + 2 * len(rows) + 30 < _LINE:
        return f"[{', '.join(rows)}]"
    return "[\n" + "".join(f"{indent}    {row},\n" for row in rows) + f"{indent}]"


def rounded_literal(tensor: torch.Tensor) -> str:
    """To ten digits: well inside any tolerance, and short enough to read."""

    def rounded(x: Array) -> Array:
        if isinstance(x, list):
            return [rounded(each) for each in x]
        return str(x) if str(x) in _NON_FINITE else float(f"{x:.10g}") + 0.0

    return array_literal(rounded(tensor.tolist()))


def depth(array: Array) -> int:
    return 1 + depth(array[0]) if isinstance(array, list) and array else 0


def _first(array: Array) -> Array:
    return _first(array[0]) if isinstance(array, list) and array else array
