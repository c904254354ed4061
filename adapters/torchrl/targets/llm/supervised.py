"""Targets for SFTLoss, DistillationLoss and RewardModelLoss."""

from functools import partial

from torchrl.objectives import llm

from rlparity.adapters.torchrl.claims import llm as claims
from rlparity.adapters.torchrl.drivers.llm import supervised as drivers
from rlparity.adapters.torchrl.drivers.options import options_of, trying
from rlparity.api import Claim, Domain, Release, Target
from rlparity.families import PAIRS, Field

REDUCTION = trying("mean", "sum", "none", invalid=("unknown",))
BY_ROW = {"reduction": REDUCTION, "normalize_by_seq_length": trying(True, False)}
GIVEN_LOG_PROBS = "the actor returns the given log-probs, and the masks come with the batch"
ZERO_FILLED = "reference log-probs are 0 outside the mask, as RetrieveLogProb writes them"


def sft_target(release: Release) -> Target:
    return Target(
        run=partial(drivers.sft_loss, "sft"),
        claims=claims.sft_outputs(),
        options=options_of(llm.SFTLoss.__init__, **BY_ROW, kl_to_ref_coeff=trying(0.1, unset=1.0)),
        description="SFTLoss, with its KL penalty switched on (it is off unless set)",
        location=llm.SFTLoss,
        stand_ins=[GIVEN_LOG_PROBS, ZERO_FILLED],
        covers=["SFTLoss"],
    )


def minor_sft_target(release: Release) -> Target:
    return Target(
        run=partial(drivers.sft_loss, "minor_sft"),
        claims={"loss_sft": Claim(claims.minor_sft, "the docstring of `beta` in SFTLoss")},
        options=options_of(llm.SFTLoss.__init__, **BY_ROW, beta=trying(1.0, invalid=(-0.1,))),
        description='SFTLoss with loss_function="minor_sft"',
        location=llm.sft.minor_sft_loss,
        requires={"loss_function": "minor_sft"},
        stand_ins=[GIVEN_LOG_PROBS, ZERO_FILLED],
        covers=["SFTLoss"],
    )


def distillation_target(release: Release) -> Target:
    return Target(
        run=drivers.distillation_loss,
        claims=claims.distillation_outputs(),
        options=options_of(
            llm.DistillationLoss.__init__,
            **BY_ROW,
            kl_direction=trying("reverse", "forward", invalid=("unknown",)),
            assistant_only=trying(True, False),
        ),
        description="DistillationLoss: k3 between the student and a teacher",
        location=llm.DistillationLoss,
        stand_ins=[GIVEN_LOG_PROBS],
        covers=["DistillationLoss"],
    )


def reward_model_target(release: Release) -> Target:
    scores = Field("scores", lambda draw: 3 * draw.normal(*draw.slots), role="trained")
    return Target(
        run=drivers.reward_model_loss,
        claims=claims.reward_model_outputs(),
        options=options_of(
            llm.RewardModelLoss.__init__,
            reduction=REDUCTION,
            center_coeff=trying(0.01, invalid=(-0.1,), unset=1.0),
        ),
        family=PAIRS.having(scores),
        domain=Domain(pairs=True, padding="none", max_width=1),
        description="RewardModelLoss, with its centring term switched on (it is off unless set)",
        location=llm.RewardModelLoss,
        stand_ins=["the scores are given, one a response"],
        covers=["RewardModelLoss"],
    )
