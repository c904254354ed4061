"""What each registered policy loss says that it computes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rlparity import references as ref
from rlparity.adapters.declaring import PPO_KL, logged
from rlparity.adapters.verl.claims.aggregation import aggregated
from rlparity.adapters.verl.drivers.shipped import Varied
from rlparity.api import Claim, Release, Settings
from rlparity.references import Reference, from_code
from rlparity.references.logged.clipping import share_clipped, share_dual_clipped
from rlparity.references.policy.covariance import ClipCov, KLCov
from rlparity.references.policy.dppo import BinaryDPPO
from rlparity.references.policy.reinforce import DRO
from rlparity.references.policy.sequence import CappedGSPOToken

Formula = Callable[[Settings], ref.TokenLoss]
MEAN: dict[str, Any] = {"aggregation": "token_mean"}
"""Replaced by the settings' own mode."""
CLIPS: Varied = {
    "clip_ratio": (0.1,),
    "clip_ratio_low": (0.35, None),
    "clip_ratio_high": (0.28, None),
}
DUAL_CLIPS: Varied = {**CLIPS, "clip_ratio_c": (10.0,)}


@dataclass(frozen=True, kw_only=True)
class PolicyLoss:
    description: str
    formula: Formula | None = None
    basis: str | None = None
    varied: Varied = field(default_factory=dict)
    follows_mode_from: tuple[int, ...] | None = (0,)
    """The first release in which `loss_agg_mode` replaces the formula's own aggregation."""
    paper: Formula | None = None
    convention: str | None = None
    required: Settings = field(default_factory=dict)
    """Values for the settings that the shipped config leaves unset and the loss needs."""
    row_advantages: bool = False


def clips(settings: Settings) -> dict[str, Any]:
    sides = {side: settings[f"clip_ratio_{side}"] for side in ("low", "high")}
    shared = settings["clip_ratio"]
    return {f"clip_{side}": shared if own is None else own for side, own in sides.items()}


def dual_clip_ppo(settings: Settings) -> ref.TokenLoss:
    return ref.PPO(**clips(settings), dual_clip=settings["clip_ratio_c"], **MEAN)


def _dppo(divergence: Any, settings: Settings, **conventions: Any) -> ref.TokenLoss:
    low, high = clips(settings).values()
    return BinaryDPPO(divergence=divergence, mask_low=low, mask_high=high, **MEAN, **conventions)


def _dppo_loss(divergence: str, **conventions: Any) -> PolicyLoss:
    return PolicyLoss(
        description=f"DPPO, gated by the binary {divergence.upper()} divergence",
        formula=lambda s: _dppo(
            divergence,
            s,
            form=from_code("weighted_logp"),
            ratio_cap=s["clip_ratio_c"],
            **conventions,
        ),
        basis="its docstring names arXiv 2602.04879, and its comments that paper's section 5.4; "
        "taken from its code: the weighted form, its cap" + (", and eps" if conventions else ""),
        varied=DUAL_CLIPS,
        paper=lambda s: _dppo(divergence, s),
        convention="Weights A · logp by the detached ratio, truncated at clip_ratio_c: "
        "below the truncation the paper's gradient, with another value.",
    )


COVARIANCE_BASIS = (
    "docs/algo/entropy.md names arXiv 2505.22617; "
    "taken from its code: the budget, rounded down to at least one token"
)
POLICY_LOSSES = {
    "vanilla": PolicyLoss(
        description="Dual-clip PPO, the default policy loss",
        formula=dual_clip_ppo,
        basis="actor.yaml, on clip_ratio_low, clip_ratio_high and clip_ratio_c",
        varied=DUAL_CLIPS,
    ),
    "gspo": PolicyLoss(
        description="GSPO in its token form",
        formula=lambda s: CappedGSPOToken(**clips(s), log_cap=from_code(10.0)),
        basis="its docstring names arXiv 2507.18071; taken from its code: the cap",
        varied=CLIPS,
        follows_mode_from=(0, 9, 1),
        paper=lambda s: ref.GSPOToken(**clips(s)),
        convention="The paper averages over rows and caps nothing; verl caps log s at 10 and, "
        "from 0.9.1, follows loss_agg_mode, whose default is token-mean.",
    ),
    "cispo": PolicyLoss(
        description="CISPO, with both bounds relative to 1",
        formula=lambda s: ref.CISPO(**clips(s), **MEAN),
        basis="its docstring names arXiv 2506.13585",
        varied=CLIPS,
    ),
    "sapo": PolicyLoss(
        description="SAPO, always a mean over rows",
        formula=lambda s: ref.SAPO(
            tau_positive=s["tau_pos"], tau_negative=s["tau_neg"], aggregation="seq_mean_token_mean"
        ),
        basis="its docstring names arXiv 2511.20347",
        varied={"tau_pos": (0.5,), "tau_neg": (2.0,)},
        follows_mode_from=None,
    ),
    "geo_mean": PolicyLoss(
        description="GMPO, the geometric mean of clipped ratios",
        formula=lambda s: ref.GMPO(**clips(s)),
        basis="its docstring names arXiv 2507.20673, and says that loss_agg_mode is not used",
        varied=CLIPS,
        follows_mode_from=None,
        row_advantages=True,
    ),
    "gpg": PolicyLoss(
        description="The plain policy gradient",
        formula=lambda s: ref.Reinforce(**MEAN),
        basis="docs/algo/gpg.md",
    ),
    "dro": PolicyLoss(
        description="The policy gradient with a quadratic penalty on the log-ratio",
        formula=lambda s: DRO(beta=s["dro_beta"], **MEAN),
        basis="its docstring",
        varied={"dro_beta": (1.0,)},
        required={"dro_beta": 0.1},
    ),
    "dppo_tv": _dppo_loss("tv"),
    "dppo_kl": _dppo_loss("kl", eps=from_code(1e-8)),
    "clip_cov": PolicyLoss(
        description="Clip-Cov: PPO without a random few of the tokens of high covariance",
        formula=lambda s: ClipCov(
            **clips(s),
            fraction=s["clip_cov_ratio"],
            cov_low=s["clip_cov_lb"],
            cov_high=s["clip_cov_ub"],
            **MEAN,
        ),
        basis=COVARIANCE_BASIS,
        varied={**CLIPS, "clip_cov_ratio": (1.0,), "clip_cov_lb": (0.2,), "clip_cov_ub": (2.0,)},
    ),
    "kl_cov": PolicyLoss(
        description="KL-Cov: a KL penalty on the tokens of highest covariance",
        formula=lambda s: KLCov(fraction=s["kl_cov_ratio"], kl_coef=s["ppo_kl_coef"], **MEAN),
        basis=COVARIANCE_BASIS,
        varied={"kl_cov_ratio": (0.25,), "ppo_kl_coef": (1.0,)},
    ),
}
UNKNOWN = PolicyLoss(description="A registered policy loss with no claim", varied=DUAL_CLIPS)
# kl_cov logs the absolute log-ratio under the same name, and gpg has no ratio.
LOG_PPO_KL = POLICY_LOSSES.keys() - {"gpg", "kl_cov"}


def follows_mode(release: Release, loss: PolicyLoss) -> bool:
    return loss.follows_mode_from is not None and release.at_least(*loss.follows_mode_from)


def reference_of(
    release: Release,
    loss: PolicyLoss,
    settings: Settings,
    wrap: Callable[[ref.TokenLoss], Reference] = lambda loss: loss,
) -> Reference | None:
    if loss.formula is None:
        return None
    if follows_mode(release, loss):
        return aggregated(release, settings, loss.formula(settings), wrap)
    return wrap(loss.formula(settings))


CLIPPED_SHARES: dict[str, dict[str, Callable[[Settings], Reference]]] = {
    "vanilla": {
        "": lambda s: share_clipped(**clips(s)),
        "_lower": lambda s: share_dual_clipped(s["clip_ratio_c"]),
    },
    "gspo": {"": lambda s: share_clipped(**clips(s), level="row_mean")},
    "cispo": {"": lambda s: share_clipped(**clips(s), where="anywhere")},
}


def logged_claims(release: Release, name: str) -> dict[str, Claim]:
    if name not in LOG_PPO_KL or not release.at_least(0, 7):
        return {}
    return {"actor/ppo_kl": PPO_KL} | {
        f"actor/pg_clipfrac{suffix}": logged(share)
        for suffix, share in CLIPPED_SHARES.get(name, {}).items()
    }
