"""prime-rl's fused head."""

from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rlparity.adapters.heads import ODD_CHUNK
from rlparity.api import Settings

MODULE = "prime_rl.trainer.models.layers.lm_head"


@cache
def _module() -> Any:
    """Without its package, which imports every model and their GPU kernels."""
    import prime_rl.trainer

    file = Path(prime_rl.trainer.__path__[0], "models", "layers", "lm_head.py")
    spec: Any = spec_from_file_location(MODULE, file)
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


def fused(states: Tensor, weight: Tensor, ids: Tensor, settings: Settings) -> Any:
    with torch.device("meta"):
        layer = _module().FusedOutputLinear(weight.shape[1], len(weight), ODD_CHUNK)
    temperatures = states.new_full((1, len(ids)), settings["temperature"])
    given = states[None], ids[None], temperatures
    found = torch.func.functional_call(layer, {"weight": weight}, given)
    return found["logprobs"], found["entropy"].detach()
