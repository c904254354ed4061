"""Targets for the advantage functions, in the experience pipeline or in the trainer."""

from functools import partial

from rlparity.adapters.trinity import registries
from rlparity.adapters.trinity.advantage_claims import ESTIMATORS, OUTCOMES, UNKNOWN
from rlparity.adapters.trinity.eras import Era
from rlparity.adapters.trinity.experiences import in_pipeline, in_trainer
from rlparity.adapters.trinity.fields import UNTIED
from rlparity.api import Claim, Domain, Target
from rlparity.families import GROUPS
from rlparity.references.advantages.group_relative import RankPenalised

RANK_PENALTY = 0.25


def advantage_target(era: Era, name: str) -> Target:
    function, known = registries.entry("advantage", name), ESTIMATORS.get(name, UNKNOWN)
    computed = known.computed if function.compute_in_trainer() else {}
    if function.compute_in_trainer():
        run = partial(
            in_trainer,
            name=name,
            inputs=known.inputs,
            computed=computed,
            outputs=list(known.claims),
            spare_arguments=era.spare_arguments,
        )
    else:
        run = partial(in_pipeline, name=name, inputs=known.inputs)
    options = registries.options(function, known.values, known.invalid)
    return Target(
        run=run,
        claims=known.claims,
        options={key: option for key, option in options.items() if key not in known.elsewhere},
        family=known.family,
        domain=Domain(max_width=300, max_rows=64),
        exempt=known.exempt,
        description=known.description,
        reach="caller",
        location=function,
        stand_ins=[f"the trainer's {key}, which is given" for key in computed],
        covers=[f"advantage/{name}"],
        topic="GRPO advantage" if name == "grpo" else None,
    )


def rank_penalty_target() -> Target:
    function = registries.entry("advantage", "grpo")
    inputs = OUTCOMES | {"logprobs": "old_logp"}
    reference = RankPenalised(beta=RANK_PENALTY, eps=function.default_args()["epsilon"])
    return Target(
        run=partial(in_pipeline, name="grpo", inputs=inputs, rank_penalty=RANK_PENALTY),
        claims={"advantages": Claim(reference, "its docstring names the paper")},
        family=UNTIED,
        # Ranks need a group, and Trinity ranks by the mean over tool output too.
        domain=Domain(padding="right", holes=False, empty_rows=False, min_group=2, max_rows=64),
        exempt={"ties": "the penalty is meant to tell equal rewards apart"},
        description=f"GRPO with bias correction (rank_penalty {RANK_PENALTY}), on single turns.",
        reach="caller",
        location=function,
        covers=["advantage/grpo"],
    )


def balanced_drop_target() -> Target:
    return Target(
        run=partial(in_pipeline, name="rec", inputs=OUTCOMES, drop="balance"),
        claims={"advantages": Claim()},
        family=GROUPS,
        domain=Domain(max_width=300, max_rows=64),
        exempt={"order": "it draws the rows to drop at random"},
        description="REC with drop: balance, which drops negative rows at random.",
        reach="caller",
        location=registries.entry("advantage", "rec"),
        stand_ins=["the random generator is seeded before each call"],
        covers=["advantage/rec"],
    )
