"""The loss types of DPOTrainer, each through `training_step`."""

import inspect
from dataclasses import replace
from functools import partial

from rlparity.adapters.trl import claims
from rlparity.adapters.trl.drivers.configs import Algorithm
from rlparity.adapters.trl.drivers.dpo_trainer import SORTS, dpo_step
from rlparity.adapters.trl.targets.policy import FINITE_FILLER
from rlparity.api import Claim, Domain, Option, Target
from rlparity.families import PAIRS

STAND_INS = (
    "the models, which return the given log-probs",
    "the data collator, and the training loop on one process",
)
BEFORE_FUSED_HEAD = "selective_log_softmax, which returns the given log-probs"


def fused(dpo: Algorithm) -> bool:
    """Whether the model hands the trainer log-probs, and not logits."""
    return dpo.release.at_least(1, 15)


def _options(dpo: Algorithm, name: str) -> dict[str, Option]:
    own = {
        "sigmoid": dpo.option("f_divergence_type", list(claims.DIVERGENCES))
        | dpo.option("f_alpha_divergence_coef", [0.25])
        | dpo.option("ld_alpha", [0.5], invalid=[1.5]),
        "robust": dpo.option("label_smoothing", [0.1], invalid=[0.6]),
        "udpo": dpo.option("label_smoothing", [0.1], invalid=[0.6]),
        "aot": dpo.option("label_smoothing", [0.1]),
        "aot_unpaired": dpo.option("label_smoothing", [0.1]),
        # The default, 0, is refused for it; its docs recommend this.
        "exo_pair": {"label_smoothing": Option(1e-3, [0.1], invalid=[0.0])},
        "discopop": dpo.option("discopop_tau", [0.5]),
    }
    beta = dpo.option("beta", [0.5], invalid=[-0.1] if name == "sigmoid" else [])
    return {} if name == "sft" else beta | own.get(name, {})


def _out_of_reach(dpo: Algorithm) -> dict[str, str]:
    filters = ".filter(" in inspect.getsource(dpo.trainer._prepare_dataset)
    dropped = "DPOTrainer drops the pairs that truncation would leave empty"
    return FINITE_FILLER | ({"empty": dropped} if filters else {})


def loss_type(name: str, dpo: Algorithm) -> Target:
    """A loss type that this adapter does not know gets the laws."""
    return Target(
        run_step=partial(dpo_step, fixed={"loss_type": [name]}, fused=fused(dpo)),
        claims={"loss": claims.dpo_claim(name), **(claims.DPO_LOGS if name == "sigmoid" else {})},
        options=_options(dpo, name),
        family=PAIRS,
        # Its models' log-probs are float32, and it has no case for float64.
        domain=Domain(pairs=True, equal_parts=True, dtype="float32"),
        exempt={"split": SORTS} if name.startswith("aot") else {},
        description=f'DPOTrainer with loss_type="{name}"',
        reach="caller",
        requires={} if name == "sigmoid" else {"loss_type": name},
        out_of_reach=_out_of_reach(dpo),
        location=dpo.trainer._compute_loss,
        stand_ins=STAND_INS if fused(dpo) else (*STAND_INS, BEFORE_FUSED_HEAD),
        covers=["DPOTrainer", f"DPO loss_type={name}"],
    )


def several_at_once(dpo: Algorithm) -> Target:
    return replace(
        loss_type("hinge", dpo),
        run_step=partial(dpo_step, fixed={"loss_type": list(claims.MIXED)}, fused=fused(dpo)),
        claims={"loss": Claim(claims.weighted_losses, "the docstring of DPOConfig")},
        options=dpo.option("beta") | dpo.option("loss_weights", ["0.8 0.2 1.5"]),
        description=f"DPOTrainer with the sum of several loss types: {', '.join(claims.MIXED)}",
        requires={"loss_type": " ".join(claims.MIXED)},
        covers=["DPOTrainer"],
    )
