"""Losses that fit data: the critic's, supervised fine-tuning and preferences."""

from functools import partial

from rlparity.adapters.openrlhf import claims
from rlparity.adapters.openrlhf.drivers import trainers as drivers
from rlparity.adapters.openrlhf.drivers.flags import Flags
from rlparity.adapters.openrlhf.targets.policy import through_trainer, windowed
from rlparity.api import Claim, Domain, Target
from rlparity.families import CRITIC, PAIRS


def value(flags: Flags) -> Target:
    return through_trainer(
        "ValueLoss",
        run_step=partial(drivers.critic_step, flat=flags.flat, windowed=windowed(flags)),
        claims={"loss": Claim(claims.value_loss, "ValueLoss: the value loss of PPO")},
        options=flags.option("critic.value_clip", [0.2, 100.0], invalid=[-0.5]),
        family=CRITIC,
        description="The clipped value loss, through the critic's training step",
        covers=["ValueLoss"],
    )


def sft(flags: Flags) -> Target:
    return through_trainer(
        "SFTLoss",
        run_step=partial(drivers.sft_step, flat=flags.flat),
        claims={"loss": Claim(claims.SUPERVISED, "SFTLoss: token level")},
        description="Supervised fine-tuning, through SFTTrainer.fit",
        covers=["SFTLoss"],
    )


def preference(ipo: bool, flags: Flags) -> Target:
    flags = Flags(flags.release, "train_dpo")
    options = flags.option("model.beta", [0.5], invalid=[-0.1])
    if not ipo:
        options |= flags.option("model.label_smoothing", [0.1], invalid=[-0.1])
        options |= flags.option("model.nll_loss_coef", [0.2])
    return through_trainer(
        "DPOLoss",
        run_step=partial(drivers.dpo_step, fixed={"model.ipo_enable": ipo}, flat=flags.flat),
        claims={"loss": Claim(partial(claims.preference, ipo), "the papers that DPOLoss names")},
        options=options,
        family=PAIRS,
        domain=Domain(pairs=True, equal_parts=True),
        description=f"{'IPO' if ipo else 'DPO'}, through DPOTrainer.fit",
        requires=flags.requires({"model.ipo_enable": ipo}),
        covers=["DPOLoss"],
    )
