"""Fused heads, which go from hidden states to log-probs and never hold all the logits at once."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from rlparity.adapters.slopes import by_finite_differences
from rlparity.api import Claim, Domain, Option, Outputs, Settings, Target, Twin
from rlparity.families import LOGITS, Batch
from rlparity.families.regimes import FEW_RECIPES
from rlparity.references.regularisers.entropy import SoftmaxEntropy
from rlparity.references.supervised.log_probs import TokenLogSoftmax

Head = Callable[[Tensor, Tensor, Tensor, Settings], tuple[Tensor, Tensor]]
"""From states, a weight and token ids, each by token, to log-probs and entropies."""
STAND_IN = (
    "the model: a last layer that spreads the batch's five words over a large vocabulary, "
    "whose other words have no probability"
)
NEVER = -1000.0
"""The logit of the other words."""
FEATURES = 128
"""Kernels want the hidden size to be a multiple of this."""
ODD_CHUNK = 7
FAMILY = replace(LOGITS, recipes=FEW_RECIPES)
"""An interpreted kernel takes a second a call, and a head knows no rows and no padding."""
BASIS = "the softmax that it is a faster form of"


def in_the_states(logits: Tensor, places: Tensor, words: int) -> tuple[Tensor, Tensor]:
    """States and a weight whose product has the logits at those places of the vocabulary."""
    count = len(places)
    weight = logits.new_zeros(words, count + 1)
    weight[:, count] = NEVER
    weight[places] = torch.eye(count, count + 1).to(logits)
    return pad(logits, (0, 1), value=1.0), weight


def in_the_weight(logits: Tensor, places: Tensor, words: int) -> tuple[Tensor, Tensor]:
    """The same product, with the gradient going through the weight."""
    weight = logits.new_full((words, len(logits)), NEVER).index_copy(0, places, logits.T)
    return torch.eye(len(logits)).to(logits), weight


def through_a_head(
    batch: Batch, settings: Settings, *, head: Head, words: int, layer: Any = in_the_states
) -> Outputs:
    logits = batch.logits.flatten(0, 1)
    places = torch.linspace(0, words - 1, logits.shape[1], device=logits.device).long()
    states, weight = (
        pad(each, (0, -each.shape[1] % FEATURES)) for each in layer(logits, places, words)
    )
    logp, entropy = head(states, weight, places[batch.token_ids.flatten()], settings)
    return {"logp": logp.view(batch.mask.shape), "entropy": entropy.view(batch.mask.shape)}


def head_target(head: Head, block: int, *, trains_entropy: bool = True, **fields: Any) -> Target:
    """`block` is the most words that it takes at once. The vocabulary is a few more."""

    def of(kind: Any, settings: Settings) -> Any:
        return kind(temperature=settings["temperature"], aggregation="per_token")

    run = partial(through_a_head, head=head, words=block + 5)
    claims: Mapping[str, Claim] = {
        "logp": Claim(partial(of, TokenLogSoftmax), BASIS),
        "entropy": Claim(partial(of, SoftmaxEntropy), BASIS, metric=not trains_entropy),
    }
    fields["stand_ins"] = [STAND_IN, *fields.get("stand_ins", ())]
    return Target(
        run=run,
        claims=claims,
        options={"temperature": Option(1.0, [0.7])},
        family=FAMILY,
        domain=Domain(padding="none", max_rows=4, max_width=5, dtype="float32"),
        twins=[
            Twin("the gradient on the weight", partial(run, layer=in_the_weight)),
            by_finite_differences(run, "logits"),
        ],
        **fields,
    )
