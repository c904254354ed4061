"""setup.py, which is parsed and never run, and setup.cfg."""

import ast
import configparser
import re
from collections.abc import Iterator
from pathlib import Path

from rlparity.host.documents import read_python, read_text
from rlparity.host.project.pins.mention import Mention, name_pattern, place_in
from rlparity.host.project.pins.requirement import from_requirement
from rlparity.host.upstreams.spec import UpstreamSpec

_OF_DEPENDENCIES = re.compile("req|dep|extra|install", re.IGNORECASE)


def in_setup_script(spec: UpstreamSpec, path: Path) -> Iterator[Mention]:
    """Every string that reads as a requirement. A bare name counts in a list of dependencies."""
    module, name = read_python(path), name_pattern(spec) + r"\s*(\[[^\]]*\])?\s*"
    listed, computed = set(), set()
    for node in ast.walk(module):
        holders = node.targets if isinstance(node, ast.Assign) else []
        label = node.arg if isinstance(node, ast.keyword) else " ".join(map(ast.unparse, holders))
        if label and _OF_DEPENDENCIES.search(label):
            listed |= set(ast.walk(node))
        if isinstance(node, ast.JoinedStr | ast.BinOp | ast.Attribute):
            computed |= set(ast.iter_child_nodes(node))
    for node in ast.walk(module):
        if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            continue
        for text in map(str.strip, node.value.splitlines()):
            place = f"{path}:{node.lineno}"
            if not re.match(name + ("([<>=!~@;]|$)" if node in listed else "([<>=!~]=|@)"), text):
                continue
            if node in computed and "\n" not in node.value:
                yield Mention(place=place, doubt="its version is computed, and setup.py is not run")
            else:
                yield from from_requirement(spec, text, place, path.parent)


def in_setup_config(spec: UpstreamSpec, path: Path) -> Iterator[Mention]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=["#"])
    try:
        parser.read_string(read_text(path))
    except configparser.Error as error:
        raise ValueError(" ".join(str(error).split())) from None
    lists = [parser.get("options", "install_requires", fallback="")]
    if parser.has_section("options.extras_require"):
        lists += parser["options.extras_require"].values()
    for text in filter(None, "\n".join(lists).splitlines()):
        yield from from_requirement(spec, text, place_in(path, re.escape(text)), path.parent)
