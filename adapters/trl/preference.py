"""The loss types of DPOTrainer, each through `training_step`."""

from collections.abc import Callable
from functools import partial

from rlparity.adapters.trl.configs import Algorithm
from rlparity.adapters.trl.offline import dpo_step
from rlparity.api import Claim, Domain, Option, Settings, Target
from rlparity.families import PAIRS
from rlparity.references import DPO, IPO, Reference
from rlparity.references.core.reference import from_code
from rlparity.references.preference import variants
from rlparity.references.preference.dpo import FDPO
from rlparity.references.supervised.cloning import ChosenLikelihood

DIVERGENCES = {
    "reverse_kl": "reverse_kl",
    "forward_kl": "forward_kl",
    "js_divergence": "jensen_shannon",
    "alpha_divergence": "alpha",
}


def _sigmoid(s: Settings) -> Reference:
    if s["f_divergence_type"] == "reverse_kl" and s["ld_alpha"] is None:
        return DPO(beta=s["beta"])
    return FDPO(
        beta=s["beta"],
        divergence=DIVERGENCES[s["f_divergence_type"]],  # type: ignore[arg-type]
        alpha=s["f_alpha_divergence_coef"],
        tail_weight=1.0 if s["ld_alpha"] is None else s["ld_alpha"],
    )


FORMULAS: dict[str, Callable[[Settings], Reference]] = {
    "sigmoid": _sigmoid,
    "sigmoid_norm": lambda s: DPO(beta=s["beta"], over_tokens="mean"),
    "ipo": lambda s: IPO(beta=s["beta"], over_tokens=from_code("mean")),
    "hinge": lambda s: variants.HingeDPO(beta=s["beta"]),
    "robust": lambda s: variants.RobustDPO(beta=s["beta"], flip_rate=s["label_smoothing"]),
    "udpo": lambda s: variants.UDPO(beta=s["beta"], flip_rate=s["label_smoothing"]),
    "exo_pair": lambda s: variants.EXO(beta=s["beta"], label_smoothing=s["label_smoothing"]),
    "nca_pair": lambda s: variants.NCA(beta=s["beta"]),
    "bco_pair": lambda s: variants.BinaryClassifier(beta=s["beta"]),
    "sppo_hard": lambda s: variants.SelfPlayPO(beta=s["beta"]),
    "aot": lambda s: variants.AOT(beta=s["beta"], paired=True),
    "aot_unpaired": lambda s: variants.AOT(beta=s["beta"], paired=False),
    "apo_zero": lambda s: variants.APO(beta=s["beta"], anchor="zero"),
    "apo_down": lambda s: variants.APO(beta=s["beta"], anchor="down"),
    "discopop": lambda s: variants.DiscoPOP(beta=s["beta"], tau=s["discopop_tau"]),
    "sft": lambda s: ChosenLikelihood(aggregation="token_mean"),
}
IPO_CONVENTION = "Log-ratios are averaged over each completion's tokens, not summed."
SORTS = "it compares the sorted rewards of each micro-batch, by design"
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
        "sigmoid": dpo.option("f_divergence_type", list(DIVERGENCES))
        | dpo.option("f_alpha_divergence_coef", [0.25])
        | dpo.option("ld_alpha", [0.5], invalid=[1.5]),
        "robust": dpo.option("label_smoothing", [0.1], invalid=[0.6]),
        "udpo": dpo.option("label_smoothing", [0.1], invalid=[0.6]),
        # The default, 0, is refused for it; its docs recommend this.
        "exo_pair": {"label_smoothing": Option(1e-3, [0.1], invalid=[0.0])},
        "discopop": dpo.option("discopop_tau", [0.5]),
    }
    beta = dpo.option("beta", [0.5], invalid=[-0.1] if name == "sigmoid" else [])
    return {} if name == "sft" else beta | own.get(name, {})


def loss_type(name: str, dpo: Algorithm) -> Target:
    """A loss type that this adapter does not know gets the laws."""
    claim = Claim(FORMULAS.get(name), "the docstring of DPOConfig, and the paper of this loss")
    if name == "ipo":
        basis = "the paper of this loss; taken from its code: the mean over tokens"
        claim = Claim(
            FORMULAS[name], basis, paper=lambda s: IPO(beta=s["beta"]), convention=IPO_CONVENTION
        )
    return Target(
        run_step=partial(dpo_step, fixed={"loss_type": [name]}, fused=fused(dpo)),
        claims={"loss": claim},
        options=_options(dpo, name),
        family=PAIRS,
        # Its models' log-probs are float32, and it has no case for float64.
        domain=Domain(pairs=True, equal_parts=True, dtype="float32"),
        exempt={"split": SORTS} if name.startswith("aot") else {},
        description=f'DPOTrainer with loss_type="{name}"',
        reach="caller",
        location=dpo.trainer._compute_loss,
        stand_ins=STAND_INS if fused(dpo) else (*STAND_INS, BEFORE_FUSED_HEAD),
        covers=["DPOTrainer", f"DPO loss_type={name}"],
    )
