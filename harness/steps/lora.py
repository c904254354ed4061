"""The tiny model under LoRA (arXiv 2106.09685), with the names that PEFT gives its parameters.

An adapter has full rank and one of its two factors is the identity. The other then holds the whole
change to its layer's weight, and has that weight's gradient.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from rlparity.references.core.tiny_model import HIDDEN, LINEAR, SHAPES, VALUE_HEAD, Weights

RANK, ALPHA = HIDDEN, 2 * HIDDEN
SCALE = ALPHA / RANK
STAND_IN = f"under LoRA, its shape: rank {RANK} and alpha {ALPHA} on every linear layer, no dropout"


def _parts(name: str) -> tuple[str, str, str]:
    """The frozen weight, the factor that holds the change, and the identity."""
    layer = name.removesuffix(".weight")
    a, b = (f"{layer}.lora_{each}.default.weight" for each in "AB")
    return f"{layer}.base_layer.weight", *((b, a) if SHAPES[name][1] == RANK else (a, b))


# Some trainers put an adapter on a critic's head too.
_PARTS = {name: _parts(name) for name in (*LINEAR, VALUE_HEAD)}
_BIASES = {
    name.replace(".bias", ".base_layer.bias"): name for name in SHAPES if name.endswith(".bias")
}
NAMES = (*(part for parts in _PARTS.values() for part in parts), *_BIASES)


def factored(weights: Weights, base: Weights) -> Weights:
    """The parameters of the wrapped layers, where the model without its adapters is `base`."""
    found = {wrapped: weights[name] for wrapped, name in _BIASES.items()}
    for name, (frozen, change, identity) in _PARTS.items():
        found[frozen], found[identity] = base[name], torch.eye(RANK)
        found[change] = (weights[name] - base[name]) / SCALE
    return found


def merged(gradients: Mapping[str, Tensor]) -> Weights:
    """By the plain model's names. A frozen layer's own gradient, which should be none, is added."""
    found = {name: g for name, g in gradients.items() if name not in NAMES}
    found |= {name: gradients[own] for own, name in _BIASES.items() if own in gradients}
    for name, (frozen, change, _) in _PARTS.items():
        for part, share in ((change, 1 / SCALE), (frozen, 1.0)):
            if part in gradients:
                found[name] = found.get(name, 0.0) + share * gradients[part]
    return found
