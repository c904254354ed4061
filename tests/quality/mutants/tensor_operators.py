"""Mutations that a general library lacks. Each yields (the node to replace, its replacement)."""

import ast
import copy
import re

CLAMP = re.compile(r"(clamp|clip)(_min|_max|_by_value)?_?")
REDUCTION = re.compile(r"sum|mean|std|var|max|min|amax|amin|any|all|cumsum|cumprod|logsumexp|flip")


def _called(node):
    if not isinstance(node, ast.Call):
        return ""
    return getattr(node.func, "attr", None) or getattr(node.func, "id", "")


def _operands(call):
    """The same for `x.f(a)`, `torch.f(x, a)` and `f(x, a)`."""
    owner = getattr(call.func, "value", None)
    is_module = owner is None or ast.unparse(owner) in ("torch", "np", "F", "verl_F")
    return call.args if is_module else [owner, *call.args]


def _is_mask(node):
    """A name that says so, perhaps inverted, indexed, cast or reshaped."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return bool(re.search(r"(^|_)masks?($|_)", name))
        case ast.Subscript(value=inner) | ast.UnaryOp(operand=inner):
            return _is_mask(inner)
        case ast.Call(func=ast.Attribute(value=inner, attr=method)):
            return not REDUCTION.fullmatch(method) and _is_mask(inner)
    return False


def _renamed(call, name):
    call = copy.deepcopy(call)
    setattr(call.func, "attr" if isinstance(call.func, ast.Attribute) else "id", name)
    return call


def drop_detach(node):
    if _called(node) == "detach" and _operands(node):
        yield node, _operands(node)[0]
    if _called(node) == "no_grad":
        yield node, _renamed(node, "enable_grad")


def drop_clamp(node):
    if CLAMP.fullmatch(_called(node)) and _operands(node):
        yield node, _operands(node)[0]


def drop_mask(node):
    name = _called(node)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.BitAnd):
        for mask, other in (node.left, node.right), (node.right, node.left):
            if _is_mask(mask):
                yield node, other
    elif isinstance(node, ast.Subscript):
        if isinstance(node.ctx, ast.Load) and _is_mask(node.slice):
            yield node, node.value
    elif name.startswith(("masked_fill", "masked_select")):
        yield node, _operands(node)[0]
    elif name == "where":
        if len(operands := _operands(node)) == 3 and _is_mask(operands[0]):
            yield node, operands[2 if isinstance(operands[0], ast.UnaryOp) else 1]
    elif name:
        masks = node.args[1:] if "masked" in name else []
        masks += [each.value for each in node.keywords if "mask" in (each.arg or "")]
        for mask in filter(_is_mask, masks):
            ones = f"(lambda m: m if m is None else m.new_ones(m.shape))({ast.unparse(mask)})"
            yield mask, ast.parse(ones, mode="eval").body


def swap_sum_and_mean(node):
    if found := re.fullmatch(r"(masked_|nan)?(sum|mean)", _called(node)):
        is_builtin = found[0] == "sum" and isinstance(node.func, ast.Name)
        if not is_builtin:
            yield node, _renamed(node, (found[1] or "") + {"sum": "mean", "mean": "sum"}[found[2]])


def swap_min_and_max(node):
    if found := re.fullmatch(r"(min|max)(imum)?", _called(node)):
        yield node, _renamed(node, {"min": "max", "max": "min"}[found[1]] + (found[2] or ""))


def change_axis(node):
    if name := _called(node):
        axes = [each.value for each in node.keywords if each.arg in ("dim", "axis")]
        if REDUCTION.fullmatch(name) and isinstance(node.func, ast.Attribute):
            axes += _operands(node)[1:2]
        for axis in axes:
            if re.fullmatch(r"-?\d", ast.unparse(axis)):
                yield axis, ast.Constant(-1 if ast.unparse(axis) == "0" else 0)


OPERATORS = (drop_detach, drop_clamp, drop_mask, swap_sum_and_mean, swap_min_and_max, change_axis)
