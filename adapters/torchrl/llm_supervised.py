"""SFTLoss, DistillationLoss and RewardModelLoss: how each is called, and its claims."""

from functools import partial
from typing import Any

import torch
from tensordict import TensorDict, lazy_stack
from torchrl.objectives import llm

from rlparity.adapters.torchrl.llm_options import options_of, trying
from rlparity.api import Claim, Domain, Outputs, Release, Settings, Target
from rlparity.families import PAIRS, Batch, Field
from rlparity.references import KL, BehaviourCloning, Reference, Scaled
from rlparity.references.core.tokens import Aggregation
from rlparity.references.preference.reward_model import BradleyTerry, SquaredScores
from rlparity.references.regularisers.kl import ForwardKL
from rlparity.references.supervised.cloning import MinorSFT


class GivenLogProbs(torch.nn.Module):
    """Stands in for the model: the log-probs are given."""

    tokenizer = "not used: the masks are given"

    def __init__(self, logp: torch.Tensor) -> None:
        super().__init__()
        self.logp = logp

    def forward(self, data: Any) -> Any:
        return data.set(("log_probs", "full"), self.logp)


def present(outputs: Any) -> Outputs:
    return {name: value for name, value in outputs.to_dict().items() if value is not None}


def sft_loss(loss_function: str, batch: Batch, settings: Settings) -> Outputs:
    data = {
        ("history", "full"): batch.mask.long(),
        ("masks", "all_assistant_mask"): batch.mask,
        ("masks", "all_attention_mask"): torch.ones_like(batch.mask),
        # As RetrieveLogProb(assistant_only=True) writes them.
        ("next", "ref_log_probs", "full"): batch.ref_logp.masked_fill(~batch.mask, 0.0),
    }
    module = llm.SFTLoss(GivenLogProbs(batch.logp), loss_function=loss_function, **settings)
    rows = TensorDict(data, batch_size=[len(batch.mask)]).unbind(0)
    return present(module(lazy_stack(rows)))


def distillation_loss(batch: Batch, settings: Settings) -> Outputs:
    masks = {"all_attention_mask": batch.mask}
    if settings["assistant_only"]:
        masks = {
            "all_attention_mask": torch.ones_like(batch.mask),
            "all_assistant_mask": batch.mask,
        }
    data = {
        ("history", "full"): batch.mask.long(),
        ("next", "teacher_log_probs", "full"): batch.ref_logp,
        "masks": masks,
    }
    module = llm.DistillationLoss(GivenLogProbs(batch.logp), **settings)
    return present(module(TensorDict(data, batch_size=[len(batch.mask)])))


def reward_model_loss(batch: Batch, settings: Settings) -> Outputs:
    data = {("chosen", "score"): batch.scores[0::2], ("rejected", "score"): batch.scores[1::2]}
    module = llm.RewardModelLoss(**settings)
    outputs = present(module(TensorDict(data, batch_size=[len(batch.scores) // 2])))
    return {name: x.repeat_interleave(2) if x.ndim else x for name, x in outputs.items()}


# By `reduction` and `normalize_by_seq_length`.
AGGREGATIONS: dict[tuple[str, bool], Aggregation] = {
    ("mean", True): "seq_mean_token_mean",
    ("mean", False): "seq_mean_token_sum",
    ("sum", True): "seq_sum_token_mean",
    ("sum", False): "token_sum",
    ("none", True): "per_row_mean",
    ("none", False): "per_row_sum",
}
REDUCTION = trying("mean", "sum", "none", invalid=("unknown",))
BY_ROW = {"reduction": REDUCTION, "normalize_by_seq_length": trying(True, False)}
GIVEN_LOG_PROBS = "the actor returns the given log-probs, and the masks come with the batch"
ZERO_FILLED = "reference log-probs are 0 outside the mask, as RetrieveLogProb writes them"


def aggregation(settings: Settings) -> Aggregation:
    return AGGREGATIONS[settings["reduction"], settings["normalize_by_seq_length"]]


def sft_target(release: Release) -> Target:
    kl = KL(estimator="k3", aggregation="token_mean")
    basis = "the docstring of `_kl_to_ref`: a mean over the assistant's tokens"
    in_kl = "objectives/llm/sft.py, SFTLoss._kl_to_ref"
    return Target(
        run=partial(sft_loss, "sft"),
        claims={
            "loss_sft": Claim(
                lambda settings: BehaviourCloning(aggregation=aggregation(settings)),
                basis="the docstring of SFTLoss",
            ),
            "loss_kl_to_ref": Claim(
                lambda settings: Scaled(inner=kl, factor=settings["kl_to_ref_coeff"]),
                basis,
                location=in_kl,
            ),
            "kl_to_ref": Claim(kl, basis, metric=True, location=in_kl),
        },
        options=options_of(llm.SFTLoss.__init__, **BY_ROW, kl_to_ref_coeff=trying(0.1, unset=1.0)),
        description="SFTLoss, with its KL penalty switched on (it is off unless set)",
        location=llm.SFTLoss,
        stand_ins=[GIVEN_LOG_PROBS, ZERO_FILLED],
        covers=["SFTLoss"],
    )


def minor_sft_target(release: Release) -> Target:
    def claim(settings: Settings) -> Reference:
        return MinorSFT(
            beta=settings["beta"],
            over_tokens="mean" if settings["normalize_by_seq_length"] else "sum",
            reduction=settings["reduction"],
        )

    return Target(
        run=partial(sft_loss, "minor_sft"),
        claims={"loss_sft": Claim(claim, basis="the docstring of `beta` in SFTLoss")},
        options=options_of(llm.SFTLoss.__init__, **BY_ROW, beta=trying(1.0, invalid=(-0.1,))),
        description='SFTLoss with loss_function="minor_sft"',
        location=llm.sft.minor_sft_loss,
        stand_ins=[GIVEN_LOG_PROBS, ZERO_FILLED],
        covers=["SFTLoss"],
    )


def distillation_target(release: Release) -> Target:
    def claim(settings: Settings) -> Reference:
        if settings["kl_direction"] == "forward":
            return ForwardKL(aggregation=aggregation(settings))
        return KL(estimator="k3", aggregation=aggregation(settings))

    basis = "the docstring of DistillationLoss"
    return Target(
        run=distillation_loss,
        claims={
            "loss_distill": Claim(claim, basis),
            "kl_to_teacher": Claim(
                lambda settings: claim({**settings, "reduction": "mean"}), basis, metric=True
            ),
        },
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
    def centring(settings: Settings) -> Reference:
        squares = SquaredScores(reduction=settings["reduction"])
        return Scaled(inner=squares, factor=settings["center_coeff"])

    basis = "the docstring of RewardModelLoss"
    scores = Field("scores", lambda draw: 3 * draw.normal(*draw.slots), role="trained")
    return Target(
        run=reward_model_loss,
        claims={
            "loss_reward_model": Claim(lambda s: BradleyTerry(reduction=s["reduction"]), basis),
            "loss_center": Claim(centring, basis),
        },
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
