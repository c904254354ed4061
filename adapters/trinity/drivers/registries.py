"""What Trinity's registries hold, and the defaults of each entry."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from rlparity.adapters.declaring import varying
from rlparity.api import Option

REGISTRIES = {
    "policy": "POLICY_LOSS_FN",
    "kl": "KL_FN",
    "entropy": "ENTROPY_LOSS_FN",
    "advantage": "ADVANTAGE_FN",
    "algorithm": "ALGORITHM_TYPE",
}
Values = Mapping[str, Sequence[Any]]


def registry(kind: str) -> Any:
    import trinity.algorithm

    return getattr(trinity.algorithm, REGISTRIES[kind])


def names(kind: str) -> list[str]:
    # The registries are lazy: `modules` holds only what was registered by a decorator or a call.
    return list(dict.fromkeys([*registry(kind)._default_mapping, *registry(kind).modules]))


def entry(kind: str, name: str) -> Any:
    return registry(kind).get(name)


def options(function: Any, values: Values, invalid: Values | None = None) -> dict[str, Option]:
    """The settings in `values`, and every other scalar among the entry's default arguments."""
    configured = function.default_args()
    declared = {
        name: parameter.default
        for name, parameter in inspect.signature(function.__init__).parameters.items()
        if name in values
    }
    return {
        name: varying(default, values.get(name, ()), (invalid or {}).get(name, ()))
        for name, default in (declared | configured).items()
        if default is None or isinstance(default, str | int | float)
    }
