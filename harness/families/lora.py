"""The tiny model under LoRA (arXiv 2106.09685), with the names that PEFT gives its parameters.

A layer's weight is W + α/r · B·A. An adapter has full rank and one of its factors is the identity,
so the other can hold any change to that weight.
"""

from importlib.util import find_spec

import torch

from rlparity.references.core.tiny_model import HIDDEN, LINEAR, SHAPES, VALUE_HEAD, Weights

RANK, ALPHA = HIDDEN, 2 * HIDDEN
SCALE = ALPHA / RANK
STAND_IN = f"under LoRA, its shape: rank {RANK} and alpha {ALPHA} on every linear layer, no dropout"


def has_peft() -> bool:
    return find_spec("peft") is not None


def _part(name: str, part: str) -> str:
    layer, _, kind = name.rpartition(".")
    return f"{layer}.{part}.{kind}"


def _factors(name: str) -> tuple[str, str]:
    return _part(name, "lora_A.default"), _part(name, "lora_B.default")


def factored(weights: Weights, base: Weights) -> Weights:
    """The parameters of the wrapped layers, where the model without its adapters is `base`."""
    found = {_part(name, "base_layer"): x for name, x in base.items() if name.endswith(".bias")}
    for name in (*LINEAR, VALUE_HEAD):  # Some trainers wrap a critic's head too.
        change = (weights[name] - base[name]) / SCALE
        identity = torch.eye(RANK, dtype=change.dtype)
        both = (identity, change) if change.shape[1] == RANK else (change, identity)
        found |= zip(_factors(name), both, strict=True)
        found[_part(name, "base_layer")] = base[name]
    return found


def on_the_factors(gradients: Weights, wrapped: Weights) -> Weights:
    """From the gradients on the plain model's weights. `wrapped` is what `factored` gave."""
    found = {}
    for name in LINEAR:
        (a, b), outer = _factors(name), SCALE * gradients[name]
        found[a], found[b] = wrapped[b].T @ outer, outer @ wrapped[a].T
    return found


_ZEROS = {name: torch.zeros(shape) for name, shape in SHAPES.items()}
PARAMETERS = SHAPES | {name: tuple(x.shape) for name, x in factored(_ZEROS, _ZEROS).items()}
"""The shape of each, with adapters or without."""
