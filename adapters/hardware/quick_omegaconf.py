"""OmegaConf without the parsing and copying that would take half of each step of verl."""

from collections import defaultdict
from copy import deepcopy
from functools import cache
from typing import Any


def install() -> None:
    from omegaconf import DictConfig, ListConfig, _utils, base, grammar_parser

    parse = cache(grammar_parser.parse)
    for module in (base, _utils):
        vars(module).update(parse=parse)
    for kind in (DictConfig, ListConfig):
        kind.__deepcopy__ = lambda node, _: _copied_node(node, node._parent)  # type: ignore[method-assign]


def _copied_node(node: Any, parent: Any) -> Any:
    """As their own copy, it shares the values and the parent."""
    copy, state = object.__new__(type(node)), vars(node)
    own = {"_metadata": _copied(state["_metadata"]), "_flags_cache": None, "_parent": parent}
    if isinstance(content := state.get("_content"), dict):
        own["_content"] = {key: _copied_node(each, copy) for key, each in content.items()}
    elif isinstance(content, list):
        own["_content"] = [_copied_node(each, copy) for each in content]
    vars(copy).update(state, **own)
    return copy


def _copied(metadata: Any) -> Any:
    """All else that it holds is a type, a key or a flag."""
    copy, cached = object.__new__(type(metadata)), metadata.resolver_cache
    vars(copy).update(vars(metadata), flags=dict(metadata.flags))
    copy.resolver_cache = deepcopy(cached) if cached else defaultdict(dict)
    return copy
