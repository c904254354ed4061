"""Liger's Triton losses on whole distributions, with the settings to try."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from rlparity.adapters.hardware import triton_interpreter
from rlparity.adapters.liger import claims
from rlparity.adapters.liger.drivers import on_logits as drivers
from rlparity.adapters.liger.drivers.head import in_the_weight
from rlparity.adapters.liger.targets.on_tokens import FROM_MODELS, TINY, Varied, options_of
from rlparity.adapters.slopes import by_finite_differences
from rlparity.api import Claim, Formula, Option, Outputs, Settings, Target, Twin
from rlparity.families import LOGITS
from rlparity.families.regimes import FEW_RECIPES, SHAPE_RECIPES

BASIS = "its docstring, and torch's loss of that name"
CENTRED = "LigerFusedLinearScoreCenteringLoss"
FAMILY = replace(LOGITS, recipes=(*FEW_RECIPES, *(each for each in SHAPE_RECIPES if each.empty)))
SUMMED: Varied = {"reduction": ["sum"]}
OF_CROSS_ENTROPY: Varied = {
    "reduction": ["sum", "none"],
    "label_smoothing": [0.1],
    "lse_square_scale": [0.1],
    "use_token_scaling": [True],
    "weight": [0.5],
    "ce_weight": [0.5],
    "return_z_loss": [True],
    "return_token_accuracy": [True],
    "softcap": [3.0],
}


@dataclass(frozen=True)
class Kernel:
    name: str
    feed: drivers.Feed
    formulas: Mapping[str, Formula]
    varied: Varied
    block: int = 32768
    """The most words that it takes at once."""
    unlisted: Mapping[str, Option] = field(default_factory=dict)
    """Options that its signature does not show."""


KERNELS = {
    "cross_entropy": Kernel(
        "LigerCrossEntropyLoss",
        drivers.cross_entropy,
        {"loss": claims.cross_entropy},
        OF_CROSS_ENTROPY,
    ),
    "fused_cross_entropy": Kernel(
        "LigerFusedLinearCrossEntropyLoss",
        drivers.fused_cross_entropy,
        {"loss": claims.cross_entropy},
        OF_CROSS_ENTROPY,
    ),
    "parallel_cross_entropy": Kernel(
        "LigerVocabParallelCrossEntropy",
        drivers.parallel_cross_entropy,
        {"loss": claims.parallel_cross_entropy},
        {"label_smoothing": [0.1], "label_smoothing_formula": ["megatron"]},
    ),
    "jsd": Kernel(
        "LigerJSD", drivers.jsd, {"loss": claims.divergence}, {"beta": [0.0, 0.2, 1.0]}, 65536
    ),
    "fused_jsd": Kernel(
        "LigerFusedLinearJSD",
        drivers.fused_jsd,
        {"loss": claims.divergence},
        {"jsd_beta": [0.0, 0.2, 1.0], "temperature": [2.0]},
    ),
    "kl": Kernel(
        "LigerKLDIVLoss",
        drivers.kl,
        {"loss": claims.divergence},
        {},
        16384,
        {"reduction": Option("batchmean", ["sum"]), "log_target": Option(False, [True])},
    ),
    "fused_kl": Kernel(
        "LigerFusedLinearKLDivLoss",
        drivers.fused_kl,
        {"loss": claims.divergence},
        SUMMED | {"temperature": [2.0]},
    ),
    "tvd": Kernel("LigerTVDLoss", drivers.tvd, {"loss": claims.total_variation}, SUMMED, 16384),
    "ce_and_tvd": Kernel("LigerFusedCETVDLoss", drivers.ce_and_tvd, claims.CE_AND_TVD, {}, 16384),
}


def _ignores_unlikely_words(settings: Settings) -> bool:
    return not (settings.get("label_smoothing") or settings.get("softcap"))


def _stops_no_gradient(settings: Settings) -> bool:
    return not settings.get("use_token_scaling")


def _twins(kernel: Kernel, run: partial[Outputs]) -> list[Twin]:
    wide = partial(run, words=kernel.block + 5, layer=drivers.in_the_weight_of_a_trained_model)
    twins = [
        Twin("a vocabulary of over one block", wide, when=_ignores_unlikely_words, costly=True),
        by_finite_differences(run, "logits", _stops_no_gradient),
    ]
    frozen = Twin(
        "the head's weight, on frozen states", partial(run, layer=in_the_weight), costly=True
    )
    return [*twins, frozen] if "Linear" in kernel.name else twins


def _target(name: str, loss: type, run: Callable[..., Outputs], **declared: Any) -> Target:
    return Target(
        run=run,
        family=FAMILY,
        domain=TINY,
        slow=True,
        exempt=FROM_MODELS,
        stand_ins=triton_interpreter.stand_ins(),
        description=name,
        location=loss,
        covers=[name],
        **declared,
    )


def _of_a_kernel(kernel: Kernel) -> Target:
    loss = drivers.class_named(kernel.name)
    run = partial(drivers.through, name=kernel.name, feed=kernel.feed)
    return _target(
        kernel.name,
        loss,
        run,
        claims={output: Claim(each, BASIS) for output, each in kernel.formulas.items()},
        options={**options_of(loss, kernel.varied), **kernel.unlisted},
        twins=_twins(kernel, run),
    )


def _centred_score() -> Target:
    loss, run = drivers.class_named(CENTRED), partial(drivers.centred_score, name=CENTRED)
    varied: Varied = {
        "score_center": [False],
        "correction": list(drivers.CORRECTIONS),
        "temperature": [2.0],
        "eps": [],
        "chunk_size": [2],
    }
    formula = partial(claims.centred_score, drivers.CORRECTIONS, drivers.TOP)
    return _target(
        CENTRED,
        loss,
        run,
        claims={"loss": Claim(formula, "its docstring; taken from its code: the dual clip")},
        options=options_of(loss, varied),
        twins=[Twin("the head's weight", partial(run, layer=in_the_weight), costly=True)],
    )


def builders(offered: list[str]) -> dict[str, Callable[[], Target]]:
    found: dict[str, Callable[[], Target]] = {
        f"triton/{id}": partial(_of_a_kernel, each)
        for id, each in KERNELS.items()
        if each.name in offered
    }
    return found | ({"triton/score_centering": _centred_score} if CENTRED in offered else {})
