"""Trinity-RFT: every entry of its registries of losses, KL, entropy and advantage functions."""

from collections.abc import Callable
from functools import partial

from rlparity.adapters.trinity import advantages, penalties, policy, registries
from rlparity.adapters.trinity.eras import era_of
from rlparity.api import Catalogue, Release, Target

BUILDERS = {
    "policy": policy.policy_target,
    "kl": penalties.kl_target,
    "entropy": penalties.entropy_target,
    "advantage": advantages.advantage_target,
}


def catalogue(release: Release) -> Catalogue:
    era = era_of(release)
    entries = [(kind, name) for kind in BUILDERS for name in registries.names(kind)]
    left_out = {
        f"policy/{name}": reason
        for name in registries.names("policy")
        if (reason := policy.why_left_out(name))
    }
    targets: dict[str, Callable[[], Target]] = {
        f"trinity/{kind}/{name.lower()}": partial(BUILDERS[kind], era, name)
        for kind, name in entries
        if f"{kind}/{name}" not in left_out
    }
    targets["trinity/advantage/grpo/rank_penalty"] = advantages.rank_penalty_target
    targets["trinity/advantage/rec/drop"] = advantages.balanced_drop_target
    targets["trinity/kl_penalty"] = partial(penalties.reward_penalty_target, era)
    registered = [f"{kind}/{name}" for kind, name in entries]
    return Catalogue(targets=targets, registered=registered, left_out=left_out)
