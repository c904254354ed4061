"""Feeding whole distributions to Liger's Triton losses, each with and without a fused head."""

from collections.abc import Callable
from dataclasses import is_dataclass
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from rlparity.adapters.hardware import triton_interpreter
from rlparity.adapters.liger.drivers.head import IGNORED, in_the_states, in_the_weight
from rlparity.api import Outputs, Settings
from rlparity.families import Batch

NEGLIGIBLE = 30.0
"""How far below a token's least logit the other words of a large vocabulary lie."""
TOP = 2
CORRECTIONS: dict[str, Settings] = {
    "TIS": {"high": 2.0, "outside": "clamp"},
    "MIS": {"low": 0.5, "high": 5.0},
    "DAPO": {"low": 0.8, "high": 1.28, "sign": "ppo"},
}
"""As the docstring of `ISCorrection` gives them."""
Feed = Callable[[Any, Tensor, Tensor, Tensor, Any], Any]
"""From a loss, the student's and the teacher's logits, labels and a way to split logits in two."""


def class_named(name: str) -> Any:
    triton_interpreter.prepare()
    return getattr(import_module("liger_kernel.transformers"), name)


def _among(logits: Tensor, places: Tensor, below: float) -> Tensor:
    others = logits.detach().amin(1, keepdim=True) - below
    return others.repeat(1, int(places[-1]) + 1).index_copy(1, places, logits)


def in_the_weight_of_a_trained_model(logits: Tensor) -> tuple[Tensor, Tensor]:
    states, weight = in_the_weight(logits)
    return states.requires_grad_(), weight


def through(
    batch: Batch,
    settings: Settings,
    *,
    name: str,
    feed: Feed,
    words: int | None = None,
    layer: Any = in_the_states,
) -> Outputs:
    """With `words`, in a vocabulary of that size."""
    student, teacher = batch.logits.flatten(0, 1), batch.ref_logits.flatten(0, 1)
    ids, own = batch.token_ids.flatten(), student.shape[1]
    places = torch.linspace(0, (words or own) - 1, own, device=ids.device).long()
    arguments = dict(settings)
    for key in filter(settings.get, ("weight", "ce_weight")):  # The setting is their slope.
        rising = 1 + settings[key] * torch.arange(own, device=ids.device).to(student.dtype)
        arguments[key] = student.new_ones(words or own).index_copy(0, places, rising)
    if words:
        below = NEGLIGIBLE * settings.get("temperature", 1.0)
        student, teacher = (_among(each, places, below) for each in (student, teacher))
        ids = places[ids]
    labels = ids.where(batch.mask.flatten(), IGNORED)
    # Some of them keep the gradient in their input's memory, as they say.
    result = feed(class_named(name)(**arguments), student.clone(), teacher.clone(), labels, layer)
    outputs = vars(result) if is_dataclass(result) else result
    outputs = outputs if isinstance(outputs, dict) else {"loss": outputs}
    given = {k: x for k, x in outputs.items() if x is not None}
    return {k: x.view(batch.mask.shape) if x.dim() else x for k, x in given.items()}


def cross_entropy(loss: Any, student: Tensor, _: Tensor, labels: Tensor, layer: Any) -> Any:
    return loss(student, labels)


def fused_cross_entropy(loss: Any, student: Tensor, _: Tensor, labels: Tensor, layer: Any) -> Any:
    states, weight = layer(student)
    return loss(weight, states, labels)


def parallel_cross_entropy(
    loss: Any, student: Tensor, _: Tensor, labels: Tensor, layer: Any
) -> Any:
    return loss(student[:, None], labels[:, None])[:, 0]


def jsd(loss: Any, student: Tensor, teacher: Tensor, labels: Tensor, _: Any) -> Any:
    return loss(student.log_softmax(1), teacher.log_softmax(1), labels)


def fused_jsd(loss: Any, student: Tensor, teacher: Tensor, labels: Tensor, layer: Any) -> Any:
    return loss(*layer(student), *layer(teacher), labels)


def kl(loss: Any, student: Tensor, teacher: Tensor, labels: Tensor, _: Any) -> Any:
    """It takes no labels, so the masked tokens are left out before it."""
    kept, wanted = labels != IGNORED, teacher.log_softmax(1)
    return loss(student.log_softmax(1)[kept], (wanted if loss.log_target else wanted.exp())[kept])


def fused_kl(loss: Any, student: Tensor, teacher: Tensor, labels: Tensor, layer: Any) -> Any:
    return loss(*layer(student), (teacher / loss.temperature).softmax(1), labels)


def tvd(loss: Any, student: Tensor, teacher: Tensor, labels: Tensor, _: Any) -> Any:
    return loss(student.softmax(1), teacher.softmax(1), labels)


def ce_and_tvd(loss: Any, student: Tensor, teacher: Tensor, labels: Tensor, _: Any) -> Any:
    return dict(zip(("loss", "tvd"), loss(student, teacher, labels), strict=True))


def centred_score(
    batch: Batch, settings: Settings, *, name: str, layer: Any = in_the_states
) -> Outputs:
    """`ref_logits` are the sampler's."""
    band = CORRECTIONS.get(settings["correction"])
    correction = band and import_module("liger_kernel.ops").ISCorrection(**band)
    logq, ids = batch.ref_logits.log_softmax(-1), batch.token_ids
    sampler = logq.gather(-1, ids[..., None])[..., 0], *logq.topk(TOP)[::-1]
    loss = class_named(name)(**{**settings, "correction": correction})
    value, metrics = loss(*layer(batch.logits), ids, batch.mask, batch.advantages, *sampler)
    return {"loss": value, **metrics}
