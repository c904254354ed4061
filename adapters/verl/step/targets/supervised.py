"""The SFT trainer's step."""

from dataclasses import replace
from functools import partial

from rlparity.adapters.data_rows import CHAT_STAND_IN, ROWS
from rlparity.adapters.declaring import varying
from rlparity.adapters.hardware import verl_engine
from rlparity.adapters.hardware.verl_sizes import SEQUENCE_PARALLEL
from rlparity.adapters.hardware.verl_workers import LORA
from rlparity.adapters.verl.claims.terms import SUPERVISED
from rlparity.adapters.verl.step import supervised
from rlparity.adapters.verl.step.targets.ppo import LAYOUTS, OFF_THE_CPU, laid_out
from rlparity.api import Release, Target, Trainer, training
from rlparity.families import lora
from rlparity.families.examples import EXAMPLES

TRIED = {**LAYOUTS, LORA: (lora.RANK,), supervised.TRUNCATION: ("right", "left")}


def sft_target(release: Release, era: supervised.Supervised | None = None) -> Target:
    era = era or release.pick(supervised.TRAINERS)
    defaults = supervised.defaults(era)
    trainer = Trainer(
        step=partial(supervised.take_step, era),
        prepare=partial(supervised.prepare, era),
        companions={SEQUENCE_PARALLEL: {"use_remove_padding": True}},
        lora=LORA,
        not_checked=(*OFF_THE_CPU, "the SFT trainer on Ray"),
        **laid_out(),
    )
    fields = training(trainer)
    fields["family"] = EXAMPLES
    return Target(
        **fields,
        claims={"loss": SUPERVISED},
        options={k: varying(x, TRIED.get(k, [True])) for k, x in defaults.items()},
        # The older trainer takes one turn unless it is told otherwise.
        domain=replace(ROWS, holes=era.has_engine),
        stand_ins=[
            CHAT_STAND_IN,
            "the optimiser's step, gradient clipping, validation and checkpoints",
            *verl_engine.STAND_INS,
        ],
        description="The SFT trainer, from a Parquet file's rows to the optimiser",
        location=f"{era.module.removeprefix('verl.').replace('.', '/')}.py, {era.trainer}.fit",
        covers=["sft_loss"],
    )
