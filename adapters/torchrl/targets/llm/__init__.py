"""torchrl's language-model package: what it holds in a release, and the target for each."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any

from rlparity.adapters.torchrl.targets import build
from rlparity.api import Catalogue, Release, Target

# id: the class that it needs, the first release with its settings, the builder and its arguments
TARGETS: dict[str, tuple[str, tuple[int, ...], str, tuple[Any, ...]]] = {
    "torchrl/grpo": ("GRPOLoss", (), "policy.grpo_target", ()),
    "torchrl/llm/kl_mask": ("GRPOLoss", (0, 11), "policy.kl_mask_target", ()),
    **{
        f"torchrl/llm/{layout}": ("GRPOLoss", (), "policy.masking_target", (layout,))
        for layout in ("padded", "unpadded", "token_advantages")
    },
    "torchrl/sft": ("SFTLoss", (), "supervised.sft_target", ()),
    "torchrl/minor_sft": ("SFTLoss", (), "supervised.minor_sft_target", ()),
    "torchrl/distillation": ("DistillationLoss", (), "supervised.distillation_target", ()),
    "torchrl/reward_model": ("RewardModelLoss", (), "supervised.reward_model_target", ()),
    "torchrl/mc_advantage": ("MCAdvantage", (), "advantages.single_turn_target", ()),
    "torchrl/mc_advantage/steps": ("MCAdvantage", (), "advantages.multi_turn_target", ()),
}
LEFT_OUT = {"RayMCAdvantage": "it forwards every call to an MCAdvantage in a Ray actor"}


def llm_catalogue(release: Release) -> Catalogue:
    classes = llm_classes()
    targets: dict[str, Callable[[], Target]] = {
        name: partial(build, __name__, builder, *arguments, release)
        for name, (needs, since, builder, arguments) in TARGETS.items()
        if needs in classes and release.at_least(*since)
    }
    for name, loss in classes.items():
        if any(base.__name__ == "GRPOLoss" for base in loss.__mro__[1:]):
            target = f"torchrl/{name.removesuffix('Loss').lower()}"
            targets[target] = partial(build, __name__, "policy.subclass_target", name, release)
    left_out = {name: reason for name, reason in LEFT_OUT.items() if name in classes}
    return Catalogue(targets=targets, registered=list(classes), left_out=left_out)


def llm_classes() -> dict[str, type]:
    """The public losses and transforms that the package's modules define, exported or not."""
    import torchrl.objectives.llm as package
    from torchrl.envs import Transform
    from torchrl.objectives import LossModule

    found = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    return {
        name: value
        for module in (importlib.import_module(each.name) for each in found)
        for name, value in vars(module).items()
        if isinstance(value, type)
        and issubclass(value, LossModule | Transform)
        and value.__module__ == module.__name__
        and not name.startswith("_")
    }
