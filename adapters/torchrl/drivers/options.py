"""Options whose defaults are read from a constructor's signature."""

import inspect
from collections.abc import Sequence
from typing import Any

from rlparity.adapters.declaring import varying
from rlparity.api import Option


def options_of(constructor: Any, **tried: Option) -> dict[str, Option]:
    """Those of `tried` that this release takes, with its own defaults.

    The default given in `tried` is kept only where the constructor's is None.
    """
    parameters = inspect.signature(constructor).parameters
    options = {}
    for name, option in tried.items():
        if name in parameters:
            default = parameters[name].default
            default = option.default if default is None else default
            options[name] = varying(default, option.values, option.invalid)
    return options


def trying(*values: Any, invalid: tuple[Any, ...] = (), unset: Any = None) -> Option:
    """For `options_of`: the values to try, and the one that stands for a default of None."""
    return Option(unset, values, invalid)


def option(
    owner: type, name: str, values: Sequence[Any] = (), invalid: Sequence[Any] = ()
) -> dict[str, Option]:
    """A constructor's argument, with the default of the first class that names it, if any does."""
    taken = (
        inspect.signature(vars(each)["__init__"]).parameters
        for each in owner.__mro__
        if "__init__" in vars(each)
    )
    found = next((each[name] for each in taken if name in each), None)
    return {name: varying(found.default, values, invalid)} if found else {}
