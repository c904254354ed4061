"""The end of a script: the calls, the numbers, and the assertion that the fault breaks."""

import math
from dataclasses import dataclass
from textwrap import indent

import torch
from torch import Tensor

from rlparity.model.witness import Exhibit, Numbers
from rlparity.worker.cases.storing import restore_case
from rlparity.worker.checks.twin import ThroughTwin
from rlparity.worker.probes.law import Law
from rlparity.worker.scripts.calls import Calls, depth, rounded_literal
from rlparity.worker.scripts.driver import literal
from rlparity.worker.sides.stored import from_numbers


@dataclass(frozen=True)
class _Operand:
    """An expression of the script, and the numbers that it had in the witness."""

    text: str
    numbers: Tensor


def demonstration(calls: Calls) -> str:
    witness = calls.witness
    if witness.aspect == "accepted":
        refusal = "this setting is out of range, and nothing refused it"
        lines = [*_unless(calls.call(witness.exhibits[0]), "Exception")]
        lines.append(f"raise AssertionError({literal(refusal)})")
    elif witness.aspect == "input":
        lines = _unmodified(calls)
    elif witness.aspect == "exception":
        lines = _raising(calls)
    elif calls.check.asserts == "detached":
        lines = _detached(calls)
    elif calls.check.asserts == "no fall":
        lines = _not_falling(calls)
    elif len(witness.exhibits) == 2 or (witness.expected and calls.check.asserts == "agreement"):
        lines = _agreeing(calls)
    else:
        lines = _finite(calls)
    lines[:0] = calls.earlier(witness.exhibits[0])
    if any(each.earlier for each in witness.exhibits) or calls.subject.target.exempt:
        lines.insert(0, f"torch.manual_seed({witness.case.seed})")
    return "\n".join(lines)


def _unless(statement: str, refusal: str | None) -> list[str]:
    """The statement, where raising `refusal` would be a right answer."""
    if refusal is None:
        return [statement]
    return [
        "try:",
        indent(statement, "    "),
        *["except ImportError:", "    raise  # a missing package is no refusal"]
        * (refusal == "Exception"),
        f"except {refusal} as error:",
        '    print("refused:", error)',
        "    raise SystemExit(0) from None",
    ]


def _allowed_refusal(calls: Calls) -> str | None:
    return "ValueError" if calls.check.may_refuse else None


def _unmodified(calls: Calls) -> list[str]:
    return [
        "batch = batch_of(first)",
        calls.call(calls.exhibits[0], "batch"),
        "for name in first:",
        '    print(name, first[name].tolist(), "->", getattr(batch, name).tolist())',
        '    assert torch.equal(getattr(batch, name), first[name]), f"{name} was overwritten"',
    ]


def _raising(calls: Calls) -> list[str]:
    *working, failing = calls.exhibits
    lines = [f"print({literal(each.label + ':')}, {calls.call(each)})" for each in working]
    lines += calls.earlier(failing) if working else []
    lines += _unless(f"outputs = {calls.call(failing)}", _allowed_refusal(calls))
    lines.append(f"print({literal(failing.label + ':')}, outputs)")
    raised, subject = failing.raised or "", calls.subject
    settings, outputs = calls.witness.case.settings, "outputs"
    for output in subject.target.claims:
        is_off = subject.target.options and subject.reference(output, settings) is None
        if subject.is_metric(output) or is_off:
            continue
        value = f"{outputs}[{literal(output)}]"
        if raised.startswith("returns "):
            lines.append(f"assert {_fits(calls, output, value)}, {literal(raised)}")
        elif raised.startswith("RuntimeError") and failing.differentiated:
            # It may have come from the backward pass, which a kernel may allow only once a call.
            lines.append(f"gradients_of({value}, {calls.fields(failing)})")
            outputs = calls.call(failing)
    return lines


def _fits(calls: Calls, output: str, value: str) -> str:
    rows, width, expected = calls.witness.rows, calls.witness.width, calls.witness.expected
    scalar, by_row = [(), *([(1,)] if rows > 1 else [])], [(rows,), (rows, 1), (rows, width)]
    shapes = [*scalar, *by_row]
    if expected is not None and output == calls.finding.output:
        shapes = [*by_row] if depth(expected.value) else [*scalar]
    return f"torch.is_tensor({value}) and {value}.shape in {literal(list(dict.fromkeys(shapes)))}"


def _detached(calls: Calls) -> list[str]:
    exhibit, family = calls.exhibits[0], calls.subject.target.family
    frozen = [name for name in exhibit.differentiated if family.by_name[name].role == "frozen"]
    return [
        *_unless(f"value = {calls.value(exhibit)}", "Exception"),
        "gradients = gradients_of(value, first)",
        f"for name in {literal(frozen)}:",
        "    gradient = gradients[name]",
        '    print("gradient on", name, gradient.tolist())',
        '    assert not gradient.any(), f"gradient reaches {name}"',
    ]


def _not_falling(calls: Calls) -> list[str]:
    lines, by_slot = [], depth(_observed(calls.exhibits[0]).value) == 2
    own = f"[0][{calls.mask(calls.exhibits[1])}[0]].max()" if by_slot else "[0]"
    for name, exhibit in zip(("before", "after"), calls.exhibits, strict=True):
        lines.append(f"{name} = float({calls.value(exhibit)}{own})")
        lines.append(f"print({literal(exhibit.label + ', the first row gets')}, {name})")
    return [*lines, 'assert after >= before - 1e-5, "the better rollout gets less"']


def _observed(exhibit: Exhibit) -> Numbers:
    assert exhibit.observed is not None
    return exhibit.observed


def _finite(calls: Calls) -> list[str]:
    exhibit = calls.exhibits[0]
    lines = _unless(f"value = {calls.value(exhibit)}", _allowed_refusal(calls))
    lines.append(f"print({literal(exhibit.label + ':')}, value.tolist())")
    lines.append('assert value.isfinite().all(), "the result is not finite"')
    names = list(exhibit.observed.gradients) if exhibit.observed else []
    lines += ["gradients = gradients_of(value, first)"] * bool(names)
    for name in names:
        lines += [
            f"gradient = gradients[{literal(name)}]",
            f'print("gradient on {name}:", gradient.tolist())',
            f'assert gradient.isfinite().all(), "the gradient on {name} is not finite"',
        ]
    return lines


def _agreeing(calls: Calls) -> list[str]:
    """Of two calls with each other, or of one with the reference."""
    witness, alone = calls.witness, len(calls.exhibits) == 1
    names = [None] if witness.aspect == "value" else _differentiated(calls)
    name = max(names, key=lambda each: _gap(*_operands(calls, each)) + _leak(calls, each)[1])
    what = f", gradient on {name}:" if name else ":"
    lines = []
    for exhibit, suffix in zip(calls.exhibits, ("", "_2"), strict=False):
        lines += calls.earlier(exhibit) if suffix else []
        lines.append(f"value{suffix} = {calls.value(exhibit)}")
        if name:
            gradients = f"gradients_of(value{suffix}, {calls.fields(exhibit)})"
            lines.append(f"gradient{suffix} = {gradients}[{literal(name)}]")
        shown = f"{'gradient' if name else 'value'}{suffix}"
        lines.append(f"print({literal(exhibit.label + what)}, {shown}.tolist())")
    if witness.expected is not None and (name is None or witness.expected.gradients or alone):
        numbers = rounded_literal(_picked(calls, witness.expected, name, calls.exhibits[0]))
        lines.append(f"expected = torch.tensor({numbers}, dtype=torch.float64)")
        lines.append(f"print({literal(_reference_label(calls) + what)}, expected.tolist())")
    one, other = _operands(calls, name)
    leaks, leaked = _leak(calls, name)
    gap = _gap(one, other)
    if gap >= leaked:
        message = "differs from the reference" if alone else "the two calls differ"
        tolerance = _tolerance(gap, other.numbers, witness.case.dtype)
        lines.append(f'assert ({one.text} - {other.text}).abs().max() <= {tolerance}, "{message}"')
    return lines + leaks


def _reference_label(calls: Calls) -> str:
    if calls.probe.aside:
        return "the paper's formula"
    if isinstance(calls.probe, ThroughTwin) and len(calls.exhibits) == 1:
        return calls.probe.twin
    return "the reference" + ", with the earlier findings" * bool(calls.finding.allowed_for)


def _differentiated(calls: Calls) -> list[str | None]:
    return list(dict.fromkeys(name for each in calls.exhibits for name in each.differentiated))


def _picked(calls: Calls, numbers: Numbers | None, name: str | None, exhibit: Exhibit) -> Tensor:
    assert numbers is not None
    measured = from_numbers(numbers)
    if name is None:
        return measured.value
    if name in measured.gradients:
        return measured.gradients[name]
    return torch.zeros_like(from_numbers(Numbers(value=exhibit.batch[name])).value)


def _operands(calls: Calls, name: str | None) -> tuple[_Operand, _Operand]:
    """What should be equal, both in the first batch's order and with the slots that are judged."""
    first, last = calls.exhibits[0], calls.exhibits[-1]
    variable = "gradient" if name else "value"
    one = _Operand(variable, _picked(calls, first.observed, name, first))
    if last is not first:
        other = _Operand(f"{variable}_2", _picked(calls, last.observed, name, last))
    else:
        other = _Operand("expected", _picked(calls, calls.witness.expected, name, first))
    axis = calls.subject.target.family.axis(name) if name else None
    case = restore_case(calls.subject, calls.witness.case)
    back = calls.probe.variant(case, calls.subject.transform).rows_back
    if back is not None and axis != "shared" and other.numbers.dim():
        other, last = _Operand(f"{other.text}[{back.tolist()}]", other.numbers[back]), first
    same_slots = first.batch["mask"] == last.batch["mask"]
    masked_too = isinstance(calls.probe, Law) and not calls.probe.forbids_leaks
    if axis == "slot" and same_slots and masked_too:
        return one, other
    if axis == "slot" or (axis is None and 2 in (one.numbers.dim(), other.numbers.dim())):
        return _valid(calls, one, first), _valid(calls, other, last)
    return one, other


def _valid(calls: Calls, side: _Operand, exhibit: Exhibit) -> _Operand:
    mask, text = torch.tensor(exhibit.batch["mask"]), calls.mask(exhibit)
    if side.numbers.dim() == 1:
        return _Operand(f"{side.text}[{text}.nonzero()[:, 0]]", side.numbers[mask.nonzero()[:, 0]])
    return _Operand(f"{side.text}[{text}]", side.numbers[mask]) if side.numbers.dim() else side


def _leak(calls: Calls, name: str | None) -> tuple[list[str], float]:
    """Where masked slots get a gradient: the assertion against it, and the largest."""
    last, family = calls.exhibits[-1], calls.subject.target.family
    if name is None or not calls.probe.forbids_leaks or family.axis(name) != "slot":
        return [], 0.0
    leaked = _picked(calls, last.observed, name, last)[~torch.tensor(last.batch["mask"])]
    if not leaked.any():
        return [], 0.0
    line = f'assert not gradient_2[~{calls.mask(last)}].any(), "a masked slot gets a gradient"'
    return [line], _largest(leaked)


def _gap(one: _Operand, other: _Operand) -> float:
    return _largest(one.numbers - other.numbers)


def _largest(numbers: Tensor) -> float:
    return float(numbers.abs().nan_to_num(math.inf, math.inf).max()) if numbers.numel() else 0.0


def _tolerance(gap: float, expected: Tensor, dtype: str) -> str:
    """Far above rounding, which the gap exceeded a thousandfold, and well below the gap."""
    size = _largest(expected[expected.isfinite()])
    if dtype == "bfloat16":  # Its rounding is not far below the gap.
        return f"{gap / 2 if 0 < gap < math.inf else 0.1 * (1 + size):.1e}"
    if not 0 < gap < math.inf:
        return f"{1e-4 * (1 + size):.0e}"
    return f"{min(gap / 3, max(1e-4 * size, gap / 100)):.0e}"
