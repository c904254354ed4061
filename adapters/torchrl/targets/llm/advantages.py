"""Targets for MCAdvantage."""

from torchrl.objectives.llm import MCAdvantage

from rlparity.adapters.torchrl.claims import llm as claims
from rlparity.adapters.torchrl.drivers.llm import advantages as drivers
from rlparity.adapters.torchrl.drivers.options import options_of, trying
from rlparity.api import Claim, Domain, Release, Target
from rlparity.families import GROUPS

STAND_IN = "the replay buffer: each finished trajectory is passed to `inv`"


def single_turn_target(release: Release) -> Target:
    return Target(
        run=drivers.single_turn,
        claims={"advantage": Claim(claims.NORMALISED, claims.ADVANTAGE_BASIS)},
        options=options_of(MCAdvantage.__init__, trajectory_return=trying("sum")),
        family=GROUPS,
        domain=Domain(padding="none", min_group=2, max_rows=12, max_width=1),
        description="MCAdvantage on trajectories of one step",
        location=MCAdvantage,
        stand_ins=[STAND_IN],
        covers=["MCAdvantage"],
        topic="GRPO advantage",
    )


def multi_turn_target(release: Release) -> Target:
    returns = trying("sum", "max", "mean", invalid=("unknown",))
    return Target(
        run=drivers.multi_turn,
        claims={"advantage": Claim(claims.trajectory_advantage, claims.ADVANTAGE_BASIS)},
        options=options_of(MCAdvantage.__init__, trajectory_return=returns),
        family=GROUPS,
        domain=Domain(empty_rows=False, min_group=2, max_rows=5, max_width=3),
        exempt={"ties": "equal rewards are tried on trajectories of one step"},
        description="MCAdvantage on trajectories of several steps, each with a reward",
        location=MCAdvantage,
        stand_ins=[STAND_IN],
        covers=["MCAdvantage"],
    )
