"""Options read from prime-rl's own config classes."""

from typing import Any

from rlparity.api import Option

# The values tried for each setting, in whichever release has it.
TRIED: dict[str, tuple[Any, ...]] = {
    "dppo_mask_low": (0.05,),
    "dppo_mask_high": (0.4,),
    "ipo_mask_low": (0.05,),
    "ipo_mask_high": (0.4,),
    "ipo_threshold": (0.3,),
    "adv_tau": (0.5, 0.0),
    "kl_tau": (0.5,),
    "teacher_tau": (0.5,),
    "ratio_type": ("sequence",),
    "token_mask_low": (0.7,),
    "token_mask_high": (1.5,),
    "geo_mask_low": (0.9,),
    "geo_mask_high": (1.2,),
    "sequence_mask_low": (0.6,),
    "sequence_mask_high": (2.0,),
    "sequence_clip_high": (1.5,),
    "length_weighted_mean": (True,),
    "length_weighted_baseline": (True,),
    "length_shaping_alpha": (0.33,),
    "coef": (1.0,),
    "gate_by_correctness": (True,),
    "num_output_tokens_weight": (1.0,),
    "num_input_tokens_weight": (0.5,),
    "num_turns_weight": (0.7,),
    "decay": (0.5,),
}


def options_of(config: Any) -> dict[str, Option]:
    """The config's number and switch settings, and any other that has values to try."""
    return {
        name: Option(
            field.default,
            TRIED.get(name, ()),
            invalid=(-0.1,) if isinstance(field.default, float) else (),
        )
        for name, field in config.model_fields.items()
        if name in TRIED or isinstance(field.default, int | float)
    }
