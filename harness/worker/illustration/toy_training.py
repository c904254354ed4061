"""Training the toy policy with a real target, and with its reference."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from rlparity.families import TOKENS, Draw, Tensors
from rlparity.model.recipe import Recipe
from rlparity.model.toy import Calibration, Toy, Trained, TrainToy
from rlparity.model.witness import Settings
from rlparity.references import KL, PPO, Reference
from rlparity.worker.case import Call
from rlparity.worker.generate import draw_fields
from rlparity.worker.illustration.toy_policy import Loss, LossFailed, Policy, Rollout, train
from rlparity.worker.observe import Measurement, Observer
from rlparity.worker.predict import predict
from rlparity.worker.suite import Subject, Suite

Measure = Callable[[Tensors], Measurement]
_POLICY_LOSS = PPO(clip_low=0.2, clip_high=0.2, aggregation="token_mean")
_PENALTY = KL(estimator="k3", aggregation="token_mean")


def train_toy(suite: Suite, request: TrainToy) -> Trained:
    return train_subject(Observer(suite.subject(request.target)), request)


def train_subject(observe: Observer, request: TrainToy) -> Trained:
    subject, toy = observe.subject, request.toy
    output = request.output or subject.main_output
    if refusal := _refusal(subject, output, toy):
        return Trained(output=output, refusal=refusal)
    feed = _Feed.of(subject, subject.overrides(request.settings), toy)
    reference = subject.reference(output, feed.settings) if request.with_reference else None
    measures = [feed.target(observe, output), *([feed.reference(reference)] if reference else [])]
    try:
        calibration = request.calibration or calibrate(measures[-1], toy)
    except LossFailed as error:
        return Trained(output=output, refusal=str(error))
    curves = [train(as_loss(measure, calibration, toy), toy) for measure in measures]
    return Trained(
        output=output,
        calibration=calibration,
        target=curves[0],
        reference=curves[1] if reference else None,
    )


def _refusal(subject: Subject, output: str, toy: Toy) -> str | None:
    domain = subject.domain
    if subject.is_metric(output):
        losses = [name for name in subject.target.claims if not subject.is_metric(name)]
        return f"it is not one of the target's losses ({', '.join(losses)})"
    if "logp" not in subject.target.family.by_name or domain.pairs or domain.padding == "none":
        return "it does not take padded groups of sampled responses"
    if toy.micro_batches > 1 and subject.target.run_step is None:
        return "it takes no micro-batches"
    return None


@dataclass(frozen=True)
class _Feed:
    """Turns the toy's batch into a call of a target."""

    subject: Subject
    settings: Settings
    toy: Toy
    others: Tensors
    """Drawn once, for the fields that the toy does not produce."""

    @staticmethod
    def of(subject: Subject, settings: Settings, toy: Toy) -> "_Feed":
        recipe = Recipe(rows=toy.groups * toy.group_size, width=toy.width)
        draw, mask = Draw(recipe, subject.domain), torch.ones(recipe.rows, recipe.width).bool()
        return _Feed(subject, settings, toy, draw_fields(subject.target.family, draw, mask))

    def call(self, batch: Tensors) -> Call:
        dtype = getattr(torch, self.subject.domain.dtype or "float64")
        tensors = {name: batch.get(name, other) for name, other in self.others.items()}
        tensors = {k: t.to(dtype) if t.is_floating_point() else t for k, t in tensors.items()}
        groups = torch.arange(len(batch["mask"])).view(self.toy.groups, -1)
        parts = [part.flatten().tolist() for part in groups.tensor_split(self.toy.micro_batches)]
        return Call(tensors, self.settings, split=[parts] if len(parts) > 1 else None)

    def target(self, observe: Observer, output: str) -> Measure:
        torch.default_generator.manual_seed(self.toy.seed % 2**63)

        def measure(batch: Tensors) -> Measurement:
            observation = observe(self.call(batch))
            if output not in observation.outputs:
                raise LossFailed(observation.raised or "it is off under these settings")
            return observation.outputs[output]

        return measure

    def reference(self, reference: Reference) -> Measure:
        return lambda batch: predict(reference, self.subject.target.family, self.call(batch))


def calibrate(measure: Measure, toy: Toy) -> Calibration:
    """Found by trying, since a driver may read fields that this output does not depend on."""
    policy = Policy.uniform()
    batch = Rollout(policy, toy, torch.Generator().manual_seed(0)).batch(policy)
    size = _size(seen := measure(batch))
    flipped = {name: -batch[name] for name in ("advantages", "rewards", "token_rewards")}
    if size and not torch.equal(seen.gradients["logp"], _on_logp(measure(batch | flipped))):
        return Calibration(role="policy", scale=size / (_size(_standard(_POLICY_LOSS, batch)) or 1))
    drift = 0.1 * batch["mask"]
    drifted = batch | {
        name: batch[name] - drift for name in ("old_logp", "ref_logp", "rollout_logp")
    }
    size = _size(moved := measure(drifted))
    if size and not torch.equal(seen.value, moved.value):
        return Calibration(role="penalty", scale=size / _size(_standard(_PENALTY, drifted)))
    raise LossFailed("it is neither a policy loss nor a penalty on the tokens' log-probs")


def as_loss(measure: Measure, calibration: Calibration, toy: Toy) -> Loss:
    def loss(batch: Tensors) -> Tensors:
        weight = (toy.beta if calibration.role == "penalty" else 1.0) / calibration.scale
        gradients = {name: weight * g for name, g in measure(batch).gradients.items()}
        if calibration.role == "penalty":
            gradients["logp"] = gradients.get("logp", 0) + _on_logp(_standard(_POLICY_LOSS, batch))
        return gradients

    return loss


def _standard(reference: Reference, batch: Tensors) -> Measurement:
    return predict(reference, TOKENS, Call(batch, {}))


def _on_logp(measured: Measurement) -> torch.Tensor:
    return measured.gradients.get("logp", torch.zeros(()))


def _size(measured: Measurement) -> float:
    return float(_on_logp(measured).abs().sum().nan_to_num(0, 0))
