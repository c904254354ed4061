"""Small changes to an expression's text. None knows a fault: running them decides."""

import ast
import math
import re
from collections.abc import Iterator
from functools import partial

from rlparity.worker.locating.snippet import Rewrite, Snippet

_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//"},
    **{ast.BitAnd: "&", ast.BitOr: "|", ast.And: "and", ast.Or: "or", ast.Pow: "**"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
}
_CONFUSED = [
    each.split()
    for each in (
        *("+ -", "* /", "/ //", "& |", "and or", "< <= > >= !=", "== !="),
        *("min max", "minimum maximum", "amin amax", "clamp_min clamp_max", "any all"),
        *("sum mean", "sum numel", "mean median", "mean max", "std var", "cumsum cumprod"),
        *("exp expm1", "log log1p log2", "sqrt rsqrt", "abs square relu", "floor ceil round"),
        *("sigmoid logsigmoid softplus tanh", "softmax log_softmax", "zeros_like ones_like"),
        *(
            "zeros ones",
            "left right",
            "mse_loss l1_loss smooth_l1_loss",
            "repeat repeat_interleave",
        ),
    )
]
_REDUCTIONS = {"sum", "mean", "std", "var", "max", "min", "amax", "amin"}
_MOVABLE = {"clamp", "clip", "exp", "log", "abs", "sqrt", "square", "pow", "detach", "mean", "sum"}
_MODULES = {"torch", "F", "math", "np"}


def _called(node: ast.expr) -> tuple[str, ast.expr | None, list[ast.expr]]:
    """Of `x.f(a)` and `torch.f(x, a)` alike: f, x and the further positional arguments."""
    if not isinstance(node, ast.Call):
        return "", None, []
    function = node.func
    if isinstance(function, ast.Attribute):
        if ast.unparse(function.value).partition(".")[0] not in _MODULES or not _is_dotted(
            function
        ):
            return function.attr, function.value, node.args
        return function.attr, next(iter(node.args), None), node.args[1:]
    return getattr(function, "id", ""), next(iter(node.args), None), node.args[1:]


def _is_dotted(node: ast.expr) -> bool:
    return _is_dotted(node.value) if isinstance(node, ast.Attribute) else isinstance(node, ast.Name)


def _call(whole: Snippet, node: ast.Call, args: list[str], keywords: list[ast.keyword]) -> str:
    named = [
        f"{each.arg}={whole.text(each.value)}" if each.arg else ast.unparse(each)
        for each in keywords
    ]
    return f"{whole.text(node.func)}({', '.join([*args, *named])})"


def removals(whole: Snippet, node: ast.expr) -> Iterator[str]:
    """A part in the place of the whole."""
    parts: list[ast.expr | None] = []
    match node:
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            parts = [left, right]
        case ast.UnaryOp(_, part) | ast.Subscript(part) | ast.Attribute(part, "T" | "data"):
            parts = [part]
        case ast.BoolOp(_, values):
            parts = [*values]
        case ast.Call(_, args):
            parts = [_called(node)[1], *args]
    yield from (whole.text(part) for part in parts if part and not isinstance(part, ast.Constant))
    if isinstance(node, ast.Call):
        given, keywords = list(map(whole.text, node.args)), node.keywords
        for keyword in keywords:
            yield _call(whole, node, given, [each for each in keywords if each is not keyword])
        if given:
            yield _call(whole, node, given[:-1], keywords)
        name, _, bounds = _called(node)
        if name in ("clamp", "clip") and bounds:
            yield whole.within(node, bounds[0], "None")


def other_words(whole: Snippet, node: ast.expr) -> Iterator[str]:
    """Another operator, function, keyword or order."""
    match node:
        case (
            ast.BinOp(left, operator, right)
            | ast.Compare(left, [operator], [right])
            | ast.BoolOp(operator, [left, right])
        ):
            word = _OPERATORS.get(type(operator), "")
            yield from (whole.between(left, right, node, word, new) for new in _confused(word))
            if word in ("-", "/"):
                yield f"{whole.operand(right)} {word} {whole.operand(left)}"
        case ast.Call(function, args, keywords):
            name, given = _called(node)[0], list(map(whole.text, args))
            for new in [*_confused(name), *[name[:-1]] * name.endswith("_")]:
                yield whole.within(node, function, whole.text(function).removesuffix(name) + new)
            for index in range(1, len(given)):
                swapped = [*given[: index - 1], given[index], given[index - 1], *given[index + 1 :]]
                yield _call(whole, node, swapped, keywords)
            for keyword in keywords:
                old, known = keyword.arg or "", sorted(whole.scope.keywords.get(name, ()))
                for new in [
                    *_confused(old),
                    *(k for k in known if old in k.split("_") and k != old),
                ]:
                    others = [ast.keyword(new, k.value) if k is keyword else k for k in keywords]
                    yield _call(whole, node, given, others)
            unset = (k for k in sorted(whole.scope.keywords.get(name, ())) if "=" in k and keywords)
            for text in (k for k in unset if all(k.partition("=")[0] != x.arg for x in keywords)):
                yield _call(whole, node, [*given, text], keywords)
            if name in ("range", "zip", "enumerate"):
                yield (
                    f"reversed({whole.text(node)})"
                    if name == "range"
                    else f"reversed(list({whole.text(node)}))"
                )
            if name in ("cumsum", "cumprod") and (operand := _called(node)[1]):
                yield f"{whole.operand(operand)}.flip(-1).{name}(-1).flip(-1)"
            if name in ("std", "var"):
                yield _call(whole, node, [*given, "unbiased=False"], keywords)
            if "_" in name and _REDUCTIONS.intersection(name.split("_")) and not keywords:
                yield _call(whole, node, [*given, "-1"], [])
            if name in _REDUCTIONS and not _called(node)[2] and not keywords:
                yield from (
                    _call(whole, node, [*given, each], []) for each in ("-1", "-1, keepdim=True")
                )


def _confused(word: str) -> list[str]:
    return [other for each in _CONFUSED if word in each for other in each if other != word]


def other_constants(whole: Snippet, node: ast.expr) -> Iterator[str]:
    value = node.value if isinstance(node, ast.Constant) else None
    if isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant):
        yield from ("0", "None")
    if isinstance(value, bool):
        yield str(not value)
    elif isinstance(value, str):
        yield from (f'"{each}"' for each in _confused(value))
    elif isinstance(value, int | float):
        near = [value + 1, value - 1, -value] if isinstance(value, int) else [0.0, 0.5, 1.0, 2.0]
        named = list(whole.scope.parameters)
        if isinstance(value, float) and 0 < abs(value - 1) < 0.5:  # A clip's bound, written out.
            named += [round(1 + math.copysign(each, value - 1), 12) for each in named]
        yield from (repr(each) for each in (*near, *named) if each != value)


def over_valid_tokens(whole: Snippet, node: ast.expr) -> Iterator[str]:
    """A reduction, a divisor or a product that heeds the mask."""
    name, operand, further = _called(node)
    is_done = name == "sum" and operand is not None and _is_masked(whole, operand)
    for mask in () if is_done else whole.scope.masks:
        if name in _REDUCTIONS and operand is not None and isinstance(node, ast.Call):
            how = ", ".join([*map(whole.text, further), *map(ast.unparse, node.keywords)])
            total = f"{whole.operand(operand)}.where({mask}, 0).sum({how})"
            if name in ("sum", "mean"):
                yield total if name == "sum" else f"{total} / {mask}.sum({how}).clamp(min=1)"
            if name == "mean" and not how:
                yield f"{total} / {mask}.any(-1).sum().clamp(min=1)"
            if not how:
                yield f"{whole.operand(operand)}[{mask}].{name}()"
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            counts = [
                f"{mask}.{each}.clamp(min=1)" for each in ("sum()", "sum(-1)", "any(-1).sum()")
            ]
            yield from (whole.within(node, node.right, each) for each in (*counts, f"len({mask})"))
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        for one, other in (node.left, node.right), (node.right, node.left):
            if "mask" in (text := whole.operand(other)):
                # A mask that is boolean in this call may hold numbers in another caller's.
                for mask in [text] * (text in whole.scope.masks) + [f"{text}.bool()"]:
                    yield f"{whole.operand(one)}.where({mask}, 0)"
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        count = whole.operand(node.right)
        for each in (f"{count}.clamp(min=1)", f"({count} - 1)", f"({count} - 1).clamp(min=1)"):
            yield whole.within(node, node.right, each)


def _is_masked(whole: Snippet, node: ast.expr) -> bool:
    """Then the product itself is rewritten."""
    return (
        isinstance(node, ast.BinOp)
        and isinstance(node.op, ast.Mult)
        and "mask" in whole.text(node.right)
    )


def other_names(whole: Snippet, node: ast.expr) -> Iterator[str]:
    if isinstance(node, ast.Name | ast.Attribute):
        yield from whole.scope.alike(whole.text(node))
        if whole.text(node) in whole.scope.numbers:
            yield from (f"1 {sign} {whole.text(node)}" for sign in "+-")
        yield from (each for each in whole.scope.indexed if each.startswith(f"{whole.text(node)}["))
    elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
        yield from (*whole.scope.numbers[:4], *whole.scope.assigned)
    elif isinstance(node, ast.Compare) or ("mask" in whole.text(node) and node is whole.root):
        yield from whole.scope.masks


def renamed_throughout(whole: Snippet, node: ast.expr) -> Iterator[str]:
    for name in (each for each in whole.scope.values if node is whole.root):
        if len(re.findall(alone(name), whole.text(node))) > 1:
            yield from (
                re.sub(alone(name), new, whole.text(node)) for new in whole.scope.alike(name)
            )


def alone(name: str) -> str:
    """A pattern for a variable, and not for a part of a longer name or a keyword."""
    return rf"(?<![.\w]){re.escape(name)}\b(?![=(])"


def moves(whole: Snippet, node: ast.expr) -> Iterator[str]:
    """A method earlier or later: a clip inside a product, an exp outside a mean."""
    for call in ast.walk(node) if node is whole.root else ():
        name, operand, further = _called(call) if isinstance(call, ast.Call) else ("", None, [])
        if name in _MOVABLE and operand is not None and isinstance(call, ast.Call):
            given = [*map(whole.text, further), *map(ast.unparse, call.keywords)]
            without = Snippet(whole.within(node, call, whole.operand(operand)), whole.scope)
            yield from without.rewritten(partial(_followed_by, f".{name}({', '.join(given)})"))


def _followed_by(method: str, whole: Snippet, node: ast.expr) -> Iterator[str]:
    if _is_a_term(whole, node):
        yield whole.operand(node) + method


def with_the_unused(whole: Snippet, node: ast.expr) -> Iterator[str]:
    """A variable that nothing reads may be a forgotten factor or term."""
    for name in whole.scope.unused[:3] if _is_a_term(whole, node) else ():
        text = whole.operand(node)
        yield from (f"{name} * {text}", *(f"{text} {sign} {name}" for sign in "+-/"))


def handed_on(whole: Snippet, node: ast.expr) -> Iterator[str]:
    """An argument that is left out takes the callee's default, whatever the caller was told."""
    for callee, name in whole.scope.kept_back:
        if isinstance(node, ast.Call) and ast.unparse(node.func) == callee:
            given = [*map(whole.text, node.args), f"{name}={name}"]
            yield _call(whole, node, given, node.keywords)


def falling_back(whole: Snippet, node: ast.expr) -> Iterator[str]:
    """A product with a condition gives 0 where the condition fails, and not another value."""
    match node:
        case ast.BinOp(value, ast.Mult(), ast.Compare() as condition):
            tensors = (k for k, v in whole.scope.values.items() if hasattr(v, "dim"))
            for name in (each for each in tensors if re.search(alone(each), whole.text(value))):
                yield f"{whole.operand(value)}.where({whole.text(condition)}, {name})"


def negation(whole: Snippet, node: ast.expr) -> Iterator[str]:
    if _is_a_term(whole, node):
        yield f"-{whole.operand(node)}"


def reshaped(whole: Snippet, node: ast.expr) -> Iterator[str]:
    """Against a broadcast that was not meant."""
    if isinstance(node, ast.Name) and _is_a_term(whole, node):
        yield from (f"{whole.text(node)}.{each}(-1)" for each in ("squeeze", "unsqueeze"))


def cut_off(whole: Snippet, node: ast.expr) -> Iterator[str]:
    """From the gradient, or from later writes."""
    if _is_a_term(whole, node):
        yield from (f"{whole.operand(node)}.{each}()" for each in ("detach", "clone"))


def masked(whole: Snippet, node: ast.expr) -> Iterator[str]:
    if _is_a_term(whole, node):
        yield from (f"{whole.operand(node)}.where({mask}, 0)" for mask in whole.scope.masks[:1])


def additions(whole: Snippet, node: ast.expr) -> Iterator[str]:
    """One more operation."""
    if not _is_a_term(whole, node):
        return
    text, scope = whole.operand(node), whole.scope
    yield from (f"{text}.{each}()" for each in ("exp", "log", "abs", "sqrt"))
    yield from (f"{name} + {text}" for name in scope.assigned * (node is whole.root))
    if isinstance(node, ast.BinOp):
        word, sides = _OPERATORS.get(type(node.op), "+"), (node.left, node.right)
        for each in ("exp", "log"):
            yield f" {word} ".join(f"{whole.operand(side)}.{each}()" for side in sides)
    yield from (
        f"{text} * 0.5",
        f"{text} * 2",
        f"{text} ** 2",
        f"{text} - 1",
        f"1 - {text}",
        f"~{text}",
    )
    for number in [*scope.numbers[:4], *map(repr, scope.parameters[:3])]:
        yield from (f"{number} * {text}", f"{text} / {number}", f"{text} + {number}")
    for mask in scope.masks[:1] if node is whole.root else ():
        yield from (f"{text} / {mask}.sum({axis}).clamp(min=1)" for axis in ("", "-1"))


def _is_a_term(whole: Snippet, node: ast.expr) -> bool:
    if isinstance(node, ast.Name | ast.Attribute):
        return hasattr(whole.scope.values.get(whole.text(node)), "dim")
    return isinstance(node, ast.Call | ast.BinOp | ast.Subscript | ast.UnaryOp)


def two_removals(whole: Snippet, node: ast.expr) -> Iterator[str]:
    if node is whole.root:
        for once in whole.rewritten(removals):
            yield from Snippet(once, whole.scope).rewritten(removals)


PLAINEST_FIRST: list[list[Rewrite]] = [
    # A sign can be turned anywhere along a chain, so all ways to turn it are in one round.
    [
        *(handed_on, removals, other_words, other_constants, other_names, negation),
        *(over_valid_tokens, reshaped),
    ],
    [cut_off, masked, falling_back, with_the_unused, renamed_throughout, moves, two_removals],
    [additions],
]
FOR_THE_GRADIENT: list[list[Rewrite]] = [[removals, cut_off, other_names], [two_removals]]
"""Where the value is right already."""
IN_EVERY_COPY: list[Rewrite] = [removals, other_words, other_constants, cut_off]
TAKE_AWAY: list[Rewrite] = [removals, two_removals]
FOR_RARE_INPUT: list[list[Rewrite]] = [[over_valid_tokens, masked]]
