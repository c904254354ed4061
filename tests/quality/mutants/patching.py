"""Gives an imported upstream's functions other code, in memory. Its files are never written."""

import ast
import builtins
import gc
import sys
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FunctionType

from quality.mutants.scope import is_loss_function, is_loss_module
from quality.mutants.syntax import outer_functions

EXECUTED = set()
"""Traced code adds (path, line) here before each statement."""
builtins._mutants_executed = EXECUTED


class LossCode:
    """The functions in scope, of the modules that are imported by now."""

    def __init__(self, upstream):
        self.files = {}
        for name, module in list(sys.modules.items()):
            file = vars(module).get("__file__") if hasattr(module, "__dict__") else None
            if isinstance(file, str) and is_loss_module(upstream, name.replace(".", "/") + ".py"):
                self.files[name.replace(".", "/") + ".py"] = file
        self.sources = {path: Path(file).read_text("utf-8") for path, file in self.files.items()}
        paths = {file: path for path, file in self.files.items()}
        self.functions = defaultdict(list)
        for each in gc.get_objects():
            if type(each) is FunctionType and (path := paths.get(each.__code__.co_filename)):
                name = each.__code__.co_qualname
                if "<" not in name and is_loss_function(name):
                    self.functions[path].append(each)

    def traced(self):
        swaps = {}
        for path, source in self.sources.items():
            tree = ast.parse(source)
            for _, function in outer_functions(tree):
                function.body = _Tracer(path).block(function.body)
            swaps |= self._swaps(path, ast.fix_missing_locations(tree))
        return swaps

    def mutated(self, patch):
        swaps = self._swaps(patch.path, Path(patch.copy).read_text("utf-8"))
        return {f: code for f, code in swaps.items() if code.co_qualname == patch.function}

    def _swaps(self, path, source):
        module = compile(source, self.files[path], "exec", dont_inherit=True)
        codes = {_place(code): code for code in _nested(module)}
        return {
            f: codes[_place(f.__code__)]
            for f in self.functions[path]
            if _place(f.__code__) in codes
        }


@contextmanager
def running(swaps):
    before = {function: function.__code__ for function in swaps}
    for function, code in swaps.items():
        function.__code__ = code
    try:
        yield
    finally:
        for function, code in before.items():
            function.__code__ = code


def _place(code):
    return code.co_qualname, code.co_firstlineno


def _nested(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


class _Tracer(ast.NodeTransformer):
    """Several times cheaper than `sys.settrace`, which would slow all of torch too."""

    def __init__(self, path):
        self.path = path

    def block(self, body):
        return [each for node in body for each in self.visit(node)]

    def visit(self, node):
        self.generic_visit(node)
        if not isinstance(node, ast.stmt):
            return node
        mark = ast.parse(f"_mutants_executed.add({(self.path, node.lineno)!r})").body[0]
        for each in ast.walk(mark):
            ast.copy_location(each, node)
        return [mark, node]
