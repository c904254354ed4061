"""A tiny Qwen2 (arXiv 2407.10671) in float64, which runs one unpadded sequence at a time.

It shares no code with the model that a trainer runs, so a trainer that patches that model's class
cannot change it.
"""

import math
import random
from functools import cache, lru_cache
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import embedding, linear, pad, silu

Weights: TypeAlias = dict[str, Tensor]
"""By their names in `transformers`."""

VOCABULARY, HIDDEN, INNER, LAYERS, HEADS = 32, 16, 32, 2, 2
PAD, EOS = 0, 1
ROPE_BASE, NORM_EPS = 10_000.0, 1e-6
SPREAD = 0.3
"""Of the weights. At the usual 0.02, attention hardly matters, and nor would a fault in it."""
EMBEDDING, HEAD, VALUE_HEAD = "model.embed_tokens.weight", "lm_head.weight", "score.weight"


def _shapes() -> dict[str, tuple[int, ...]]:
    layer: dict[str, tuple[int, ...]] = {"input_layernorm.weight": (HIDDEN,)}
    for name in "qkv":
        layer[f"self_attn.{name}_proj.weight"] = (HIDDEN, HIDDEN)
        layer[f"self_attn.{name}_proj.bias"] = (HIDDEN,)
    layer |= {
        "self_attn.o_proj.weight": (HIDDEN, HIDDEN),
        "post_attention_layernorm.weight": (HIDDEN,),
        "mlp.gate_proj.weight": (INNER, HIDDEN),
        "mlp.up_proj.weight": (INNER, HIDDEN),
        "mlp.down_proj.weight": (HIDDEN, INNER),
    }
    return {
        EMBEDDING: (VOCABULARY, HIDDEN),
        **{f"model.layers.{n}.{k}": shape for n in range(LAYERS) for k, shape in layer.items()},
        "model.norm.weight": (HIDDEN,),
        HEAD: (VOCABULARY, HIDDEN),
        VALUE_HEAD: (1, HIDDEN),
    }


SHAPES = _shapes()
LINEAR = tuple(name for name in SHAPES if name.endswith("_proj.weight"))


@cache
def noise(label: str) -> Weights:
    """From `random`, whose numbers no release of torch changes: stored witnesses rely on them."""
    chance = random.Random(label)

    def uniform(count: int) -> Tensor:
        return torch.tensor([chance.random() for _ in range(count)], dtype=torch.float64)

    width = SPREAD * math.sqrt(12)
    return {k: width * (uniform(math.prod(s)) - 0.5).reshape(s) for k, s in SHAPES.items()}


@lru_cache(maxsize=64)
def weights(tied: bool, direction: str = "", distance: float = 0.0) -> Weights:
    """The starting weights, moved that far in a named direction. Float32 holds them exactly."""
    return {
        name: (x + ("norm" in name) + distance * noise(direction)[name]).float().double()
        for name, x in noise("start").items()
        if not (tied and name == HEAD)
    }


def hidden_states(w: Weights, ids: Tensor) -> Tensor:
    """Tokens × hidden, after the last norm."""
    x = embedding(ids, w[EMBEDDING], padding_idx=PAD)
    for layer in (f"model.layers.{n}" for n in range(LAYERS)):
        normed = _rms_norm(x, w[f"{layer}.input_layernorm.weight"])
        x = x + _attention(w, f"{layer}.self_attn", normed)
        normed = _rms_norm(x, w[f"{layer}.post_attention_layernorm.weight"])
        gate, up = (linear(normed, w[f"{layer}.mlp.{k}_proj.weight"]) for k in ("gate", "up"))
        x = x + linear(silu(gate) * up, w[f"{layer}.mlp.down_proj.weight"])
    return _rms_norm(x, w["model.norm.weight"])


def predictions(w: Weights, prompt: Tensor, response: Tensor, temperature: float) -> Weights:
    """Along the response, by the names that references read.

    `logp` is of each token. `logits`, `entropy` and `new_values` are of the state before it.
    `scores` is 0 but for the last token, where it is the value of the whole sequence.
    """
    states = hidden_states(w, torch.cat([prompt, response]))[len(prompt) - 1 :]
    every = (linear(states[:-1], w.get(HEAD, w[EMBEDDING])) / temperature).log_softmax(1)
    values = linear(states, w[VALUE_HEAD])[:, 0]
    return {
        "logp": every.gather(1, response[:, None])[:, 0],
        "logits": every,
        "entropy": -(every.exp() * every).sum(1),
        "new_values": values[:-1],
        "scores": pad(values[-1:], (len(response) - 1, 0)),
    }


def _rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return gain * x * (x.square().mean(1, keepdim=True) + NORM_EPS).rsqrt()


def _attention(w: Weights, name: str, x: Tensor) -> Tensor:
    query, key, value = (
        linear(x, w[f"{name}.{k}_proj.weight"], w[f"{name}.{k}_proj.bias"])
        .unflatten(1, (HEADS, -1))
        .transpose(0, 1)
        for k in "qkv"
    )
    scores = _rotated(query) @ _rotated(key).mT / math.sqrt(HIDDEN // HEADS)
    is_later = torch.ones(len(x), len(x), dtype=torch.bool).triu(1)
    attended = scores.masked_fill(is_later, -math.inf).softmax(2) @ value
    return linear(attended.transpose(0, 1).flatten(1), w[f"{name}.o_proj.weight"])


def _rotated(x: Tensor) -> Tensor:
    cos, sin = _angles(x.shape[1])
    first, second = x.chunk(2, dim=2)
    return x * cos + torch.cat([-second, first], 2) * sin


@lru_cache(maxsize=512)
def _angles(length: int) -> tuple[Tensor, Tensor]:
    half = HIDDEN // HEADS // 2
    speeds = ROPE_BASE ** -(torch.arange(half, dtype=torch.float64) / half)
    angles = (torch.arange(length)[:, None] * speeds).repeat(1, 2)
    return angles.cos(), angles.sin()
