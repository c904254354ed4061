"""polgrad and rlparity on those losses of the two corpora whose claims polgrad can state."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import in_process
import polgrad
import torch
from polgrad.conformance import compare_losses
from polgrad.testing import assert_conforms
from quality.correct_losses import CORRECT
from quality.faulty_losses import FAULTY

from rlparity.host.limits import DEFAULT_CASES
from rlparity.references import CISPO, GSPO, KL, PPO, GSPOToken
from rlparity.worker.targets.loading import declared_target

AGGREGATIONS = {each.value: each for each in polgrad.Aggregation}
# Its default, and one that forgives a cast to float32 or an epsilon in a denominator.
TOLERANCES = {"polgrad": 1e-9, "polgrad at 1e-5": 1e-5}
Loss = Callable[[Any], Any]


class NotGiven(Exception):
    """The loss reads a field that polgrad does not hand over."""


class Handed(SimpleNamespace):
    def __getattr__(self, name: str) -> None:
        raise NotGiven(name)


def by_keywords(loss: Loss, anchor: str) -> Callable[..., torch.Tensor]:
    def call(*, logprobs, old_logprobs, advantages, response_mask):
        by_token = advantages.reshape(len(logprobs), -1).expand_as(logprobs).clone()
        fields = {"logp": logprobs, anchor: old_logprobs, "advantages": by_token}
        result = loss(Handed(mask=response_mask, **fields))
        return result["loss"] if isinstance(result, dict) else result

    return call


def policy_config(claim: Any) -> polgrad.PolicyLossConfig:
    ratios = {GSPO: polgrad.RatioKind.SEQUENCE, GSPOToken: polgrad.RatioKind.SEQUENCE_TOKEN}
    kinds = polgrad.SurrogateKind
    return polgrad.PolicyLossConfig(
        ratio=ratios.get(type(claim), polgrad.RatioKind.TOKEN),
        surrogate=kinds.CISPO if isinstance(claim, CISPO) else kinds.PG_CLIP,
        clip=polgrad.ClipConfig(claim.clip_low, claim.clip_high, getattr(claim, "dual_clip", None)),
        aggregation=AGGREGATIONS[getattr(claim, "aggregation", "seq_mean_token_mean")],
    )


def assert_kl_conforms(loss: Loss, claim: KL, tolerance: float) -> None:
    """`assert_conforms` strips KL terms, so this is its comparison, made with `kl_loss`."""

    def reference(*, logprobs, old_logprobs, advantages, response_mask):
        kind, aggregation = polgrad.KLEstimator(claim.estimator), AGGREGATIONS[claim.aggregation]
        return polgrad.kl_loss(
            logprobs, old_logprobs, kind, aggregation, response_mask=response_mask
        )

    report = compare_losses(
        by_keywords(loss, "ref_logp"),
        reference,
        n_cases=64,
        shapes=((4, 8), (2, 12)),
        generator=torch.Generator().manual_seed(0),
    )
    assert max(report.max_loss_rel_diff, report.max_grad_rel_diff) <= tolerance


def claim_of(loss: Loss) -> Any:
    return declared_target(loss).claims["loss"].reference


def polgrad_objects(loss: Loss, tolerance: float) -> bool:
    """Any exception is an objection, as it would fail a test."""
    claim = claim_of(loss)
    config = None if isinstance(claim, KL) else policy_config(claim)
    try:
        if config is None:
            assert_kl_conforms(loss, claim, tolerance)
        else:
            function = by_keywords(loss, "old_logp")
            assert_conforms(function, config, loss_rtol=tolerance, grad_rtol=tolerance)
    except NotGiven:
        raise
    except Exception:
        return True
    return False


def is_expressible(loss: Loss) -> bool:
    target = declared_target(loss)
    if target.run is None or "loss" not in target.claims:
        return False
    claim = claim_of(loss)
    if type(claim) not in (PPO, GSPO, GSPOToken, CISPO, KL) or getattr(claim, "cap", None):
        return False
    if getattr(claim, "aggregation", "token_mean") not in AGGREGATIONS:
        return False
    try:
        polgrad_objects(loss, 1.0)
    except NotGiven:
        return False
    return True


@dataclass(frozen=True)
class Entry:
    name: str
    loss: Loss
    severity: str | None
    """Of its fault; None if it is correct."""


def rlparity_objects(entry: Entry) -> bool:
    findings = in_process.check(entry.loss, cases=DEFAULT_CASES).findings
    return any(finding.severity == (entry.severity or "wrong") for finding in findings)


def score(tool: str, objects: Callable[[Entry], bool], entries: list[Entry]) -> dict[str, object]:
    objected, seconds = {}, {}
    for entry in entries:
        started = time.process_time()
        objected[entry] = objects(entry)
        seconds[entry] = time.process_time() - started
    wrong = [entry for entry in entries if entry.severity == "wrong"]
    milder = [entry for entry in entries if entry.severity not in ("wrong", None)]
    correct = [entry for entry in entries if entry.severity is None]
    groups = {"wrong losses caught": wrong, "milder faults caught": milder, "false alarms": correct}
    figures: dict[str, object] = {
        f"{tool}: {words}": f"{sum(objected[entry] for entry in group)} of {len(group)}"
        for words, group in groups.items()
    }
    for words, group in {"a wrong loss": wrong, "a correct loss": correct}.items():
        median = statistics.median(seconds[entry] for entry in group)
        figures[f"{tool}: median CPU ms for {words}"] = 1e3 * median
    missed = [entry.name for entry in wrong if not objected[entry]]
    return figures | {f"{tool}: wrong losses missed": ", ".join(missed) or "none"}


def measure(small: bool = False) -> dict[str, object]:
    everything = [Entry(name, each.function, each.severity) for name, each in FAULTY.items()]
    everything += [Entry(name, loss, None) for name, loss in CORRECT.items()]
    everything = everything[::12] if small else everything
    entries = [entry for entry in everything if is_expressible(entry.loss)]
    figures: dict[str, object] = {
        "losses that it can state": f"{len(entries)} of {len(everything)}"
    }
    for tool, tolerance in TOLERANCES.items():
        objects = partial(lambda entry, limit: polgrad_objects(entry.loss, limit), limit=tolerance)
        figures |= score(tool, objects, entries)
    return figures | score("rlparity", rlparity_objects, entries)
