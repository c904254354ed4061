"""Functions and statements in a module's syntax tree."""

import ast

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def outer_functions(node, prefix=""):
    """Each function or method with its qualified name. A nested one is part of its parent."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, FUNCTIONS):
            yield prefix + child.name, child
        elif isinstance(child, ast.ClassDef):
            yield from outer_functions(child, f"{prefix}{child.name}.")
        elif isinstance(child, ast.stmt):
            yield from outer_functions(child, prefix)


def statements(function):
    return [node for top in function.body for node in ast.walk(top) if isinstance(node, ast.stmt)]


def holds(node, position):
    return (node.lineno, node.col_offset) <= position < (node.end_lineno, node.end_col_offset)


def statement_at(function, position):
    """The first line of the innermost statement; None in the signature or in an annotation."""
    around = [node for node in statements(function) if holds(node, position)]
    if not around:
        return None
    innermost = max(around, key=lambda node: (node.lineno, node.col_offset))
    if isinstance(innermost, FUNCTIONS):
        return None
    if isinstance(innermost, ast.AnnAssign) and holds(innermost.annotation, position):
        return None
    return innermost.lineno
