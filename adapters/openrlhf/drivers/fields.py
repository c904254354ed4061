"""vLLM's log-probs, also where they all but equal the trainer's, as they do in a healthy run."""

from dataclasses import replace

from torch import Tensor

from rlparity.families import ROLLOUT_LOGP, TOKENS, Draw


def _draw_rollout_logp(draw: Draw) -> Tensor:
    apart = ROLLOUT_LOGP.draw(draw)
    return draw.tensors["old_logp"].lerp(apart, 1e-4) if draw.recipe.ratios == "tiny" else apart


_NEARLY_EQUAL = replace(TOKENS.recipes[0], rows=24, width=3, ratios="tiny", dtype="float32")
WITH_ROLLOUT = replace(TOKENS, recipes=(*TOKENS.recipes, _NEARLY_EQUAL)).having(
    replace(ROLLOUT_LOGP, draw=_draw_rollout_logp)
)
