"""OmegaConf without the parsing, copying and walking that would take half of each step of verl."""

from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial
from typing import Any


def install() -> None:
    from omegaconf import DictConfig, ListConfig, _impl, _utils, base, grammar_parser

    parse = cache(grammar_parser.parse)
    for module in (base, _utils):
        vars(module).update(parse=parse)
    for kind in (DictConfig, ListConfig):
        kind.__deepcopy__ = lambda node, _: _copied_node(node, node._parent)  # type: ignore[method-assign]
    _impl._resolve_container_value = partial(_resolve_child, _impl._resolve_container_value)


def _resolve_child(theirs: Callable[[Any, Any], None], container: Any, key: Any) -> None:
    """Most are plain values, in which there is nothing to resolve."""
    child = vars(vars(container)["_content"][key])
    if "_val" not in child or (isinstance(child["_val"], str) and "${" in child["_val"]):
        theirs(container, key)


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
