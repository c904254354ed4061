"""A user's targets, each of which claims to equal one of toy_upstream.py."""

import os
from functools import partial

from toy_losses import by_row, centred, odd_at_width_77, ppo, terms, weighted

from rlparity import equal_to, target


def claiming(name, function, factor=1, **settings):
    return target(equal_to(f"toy/{name}", **settings))(lambda batch: factor * function(batch))


unclamped = claiming("ppo", partial(ppo, clip=0.3, cap=80.0), clip=0.3)
halved = claiming("ppo", ppo, 0.5)
doubled = claiming("doubled", ppo, 2)
not_doubled = claiming("doubled", ppo)
odd = claiming("odd_at_width_77", odd_at_width_77)
unlike_on_empty_rows = claiming("counts_empty", partial(by_row, count_empty=False))
skips_empty_rows = claiming("nan_if_empty", partial(by_row, count_empty=False))
counts_empty_rows = claiming("nan_if_empty", partial(by_row, count_empty=True))

same_by_slot = claiming("by_slot", terms)
same_centred = claiming("centred", centred)
same_weighted = claiming("weighted", weighted)
larger_by_slot = claiming("by_slot", terms, 1.1)
larger_centred = claiming("centred", centred, 1.1)
larger_weighted = claiming("weighted", weighted, 1.1)

misspelt = claiming("pop", ppo)
unknown_setting = claiming("ppo", ppo, eps=0.1)
word_for_a_number = claiming("ppo", ppo, clip="wide")
negative_clip = claiming("ppo", ppo, clip=-0.1)
outliving = claiming("dying", ppo)


@target(equal_to("toy/unclaimed"))
def halved_gradient(batch):
    return (ppo(batch) + ppo(batch).detach()) / 2


@target({"loss": equal_to("toy/ppo"), "wide": equal_to("toy/ppo", clip=0.4)})
def two_outputs(batch):
    return {"loss": ppo(batch), "wide": ppo(batch)}


@target(equal_to("toy/unclaimed"))
def clipped_too_high(batch):
    high = 1.2 if os.environ.get("FIXED") == "1" else 1.3
    ratio = (batch.logp - batch.old_logp)[batch.mask].exp()
    gain = batch.advantages[batch.mask]
    return -(ratio * gain).minimum(ratio.clamp(0.8, high) * gain).mean()
