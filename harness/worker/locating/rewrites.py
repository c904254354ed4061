"""Small changes to an expression's text. None knows a fault: running them decides."""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

from rlparity.worker.locating.scope import Scope
from rlparity.worker.locating.source import end_of

Rewrite = Callable[["Expression", ast.expr], Iterator[str]]
"""Other texts for one node."""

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
_MODULES = {"torch", "F", "math", "np"}


class Expression:
    def __init__(self, text: str, scope: Scope) -> None:
        self.scope, self.source = scope, f"({text})".encode()
        self.root = ast.parse(self.source, mode="eval").body

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(index + 1 for index, byte in enumerate(self.source) if byte == ord("\n"))]

    def _span(self, node: ast.expr) -> tuple[int, int]:
        starts, (last, column) = self._line_starts, end_of(node)
        # A tuple or a generator takes the brackets around the whole for its own.
        start = max(starts[node.lineno - 1] + node.col_offset, 1)
        return start, min(starts[last - 1] + column, len(self.source) - 1)

    def text(self, node: ast.expr) -> str:
        return self.source[slice(*self._span(node))].decode()

    def operand(self, node: ast.expr) -> str:
        is_atom = isinstance(
            node, ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.Constant
        )
        return self.text(node) if is_atom else f"({self.text(node)})"

    def between(self, left: ast.expr, right: ast.expr, whole: ast.expr, old: str, new: str) -> str:
        """`whole`, with a word changed that stands between two of its parts."""
        (start, end), low, high = self._span(whole), self._span(left)[1], self._span(right)[0]
        gap = self.source[low:high].replace(old.encode(), new.encode(), 1)
        return (self.source[start:low] + gap + self.source[high:end]).decode()

    def within(self, whole: ast.expr, part: ast.expr, text: str) -> str:
        (start, end), (low, high) = self._span(whole), self._span(part)
        return (self.source[start:low] + text.encode() + self.source[high:end]).decode()

    def rewritten(self, rewrite: Rewrite) -> Iterator[str]:
        """The whole, with each of the rewrite's texts for each node."""
        for node in self._nodes(self.root):
            for text in rewrite(self, node):
                with suppress(SyntaxError):
                    yield self._with_fewest_brackets(node, text)

    def _with_fewest_brackets(self, node: ast.expr, text: str) -> str:
        start, end = self._span(node)
        before, after = self.source[1:start].decode(), self.source[end:-1].decode()
        guarded, plainer = f"{before}({text}){after}", [before + text + after]
        if before.endswith("(") and after.startswith(")"):
            plainer.insert(0, before[:-1] + text + after[1:])
        meant = _meaning(guarded)
        return next((each for each in plainer if _means(each, meant)), guarded)

    def _nodes(self, node: ast.AST) -> Iterator[ast.expr]:
        """The name of a method is changed with its call."""
        if isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "ctx", None), ast.Store):
            return
        if isinstance(node, ast.expr):
            yield node
        for child in ast.iter_child_nodes(node):
            is_method = isinstance(node, ast.Call) and child is node.func
            yield from self._nodes(
                child.value if is_method and isinstance(child, ast.Attribute) else child
            )


def _meaning(text: str) -> str:
    return ast.dump(ast.parse(f"({text})", mode="eval"))


def _means(text: str, meant: str) -> bool:
    try:
        return _meaning(text) == meant
    except SyntaxError:
        return False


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


def _call(whole: Expression, node: ast.Call, args: list[str], keywords: list[ast.keyword]) -> str:
    named = [
        f"{each.arg}={whole.text(each.value)}" if each.arg else ast.unparse(each)
        for each in keywords
    ]
    return f"{whole.text(node.func)}({', '.join([*args, *named])})"


def removals(whole: Expression, node: ast.expr) -> Iterator[str]:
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


def other_words(whole: Expression, node: ast.expr) -> Iterator[str]:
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


def other_constants(whole: Expression, node: ast.expr) -> Iterator[str]:
    value = node.value if isinstance(node, ast.Constant) else None
    if isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant):
        yield from ("0", "None")
    if isinstance(value, bool):
        yield str(not value)
    elif isinstance(value, str):
        yield from (f'"{each}"' for each in _confused(value))
    elif isinstance(value, int | float):
        near = [value + 1, value - 1, -value] if isinstance(value, int) else [0.0, 0.5, 1.0, 2.0]
        yield from (repr(each) for each in (*near, *whole.scope.parameters) if each != value)


def over_valid_tokens(whole: Expression, node: ast.expr) -> Iterator[str]:
    """A reduction, a divisor or a product that heeds the mask."""
    name, operand, further = _called(node)
    for mask in whole.scope.masks * (
        operand is None or not _is_masked(whole, operand) or name != "sum"
    ):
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
                mask = text if text in whole.scope.masks else f"{text}.bool()"
                yield f"{whole.operand(one)}.where({mask}, 0)"
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        count = whole.operand(node.right)
        for each in (f"{count}.clamp(min=1)", f"({count} - 1)", f"({count} - 1).clamp(min=1)"):
            yield whole.within(node, node.right, each)


def _is_masked(whole: Expression, node: ast.expr) -> bool:
    """Then the product itself is rewritten."""
    return (
        isinstance(node, ast.BinOp)
        and isinstance(node.op, ast.Mult)
        and "mask" in whole.text(node.right)
    )


def other_names(whole: Expression, node: ast.expr) -> Iterator[str]:
    if isinstance(node, ast.Name | ast.Attribute):
        yield from whole.scope.alike(whole.text(node))
    elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
        yield from whole.scope.numbers[:4]
    elif isinstance(node, ast.Compare) or ("mask" in whole.text(node) and node is whole.root):
        yield from whole.scope.masks


def negation(whole: Expression, node: ast.expr) -> Iterator[str]:
    if _is_a_term(whole, node):
        yield f"-{whole.operand(node)}"


def cut_off(whole: Expression, node: ast.expr) -> Iterator[str]:
    """From the gradient, or from later writes."""
    if _is_a_term(whole, node):
        yield from (f"{whole.operand(node)}.{each}()" for each in ("detach", "clone"))


def masked(whole: Expression, node: ast.expr) -> Iterator[str]:
    if _is_a_term(whole, node):
        yield from (f"{whole.operand(node)}.where({mask}, 0)" for mask in whole.scope.masks[:1])


def additions(whole: Expression, node: ast.expr) -> Iterator[str]:
    """One more operation."""
    if not _is_a_term(whole, node):
        return
    text, scope = whole.operand(node), whole.scope
    yield from (f"{text}.{each}()" for each in ("exp", "log", "abs", "sqrt"))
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


def _is_a_term(whole: Expression, node: ast.expr) -> bool:
    if isinstance(node, ast.Name | ast.Attribute):
        return hasattr(whole.scope.values.get(whole.text(node)), "dim")
    return isinstance(node, ast.Call | ast.BinOp | ast.Subscript | ast.UnaryOp)


def two_removals(whole: Expression, node: ast.expr) -> Iterator[str]:
    if node is whole.root:
        for once in whole.rewritten(removals):
            yield from Expression(once, whole.scope).rewritten(removals)


PLAINEST_FIRST: list[list[Rewrite]] = [
    # A sign can be turned anywhere along a chain, so all ways to turn it are in one round.
    [removals, other_words, other_constants, other_names, negation, over_valid_tokens],
    [cut_off, masked, two_removals],
    [additions],
]
FOR_THE_GRADIENT: list[list[Rewrite]] = [[removals, cut_off, other_names], [two_removals]]
"""Where the value is right already."""
IN_EVERY_COPY: list[Rewrite] = [removals, other_words, other_constants, cut_off]
FOR_RARE_INPUT: list[list[Rewrite]] = [[over_valid_tokens, masked]]
