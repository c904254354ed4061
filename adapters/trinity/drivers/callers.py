"""One optimiser step through Trinity's own caller, which adds policy loss, entropy and KL.

`under_test` is the config key and the registry name of the function that gets the settings.
`inputs` maps Trinity's names to fields of the batch; a name mapped to None gets zeros.
"""

import inspect
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from rlparity.adapters.trinity.drivers.algorithm import Section, section_of
from rlparity.api import Outputs, Settings, Step
from rlparity.families import Batch

Inputs = Mapping[str, str | None]
Complete = Callable[[Section], Any]
TRAINING_STEP = 3


def algorithm_section(
    step: Step, settings: Settings, under_test: list[str], policy: str
) -> Section:
    key, name = under_test
    names = {"policy_loss_fn": policy, "kl_loss_fn": "none", "entropy_loss_fn": "none", key: name}
    given: dict[str, dict[str, Any]] = {each: {} for each in names}
    given[key] = {k: value for k, value in settings.items() if k != "loss_agg_mode"}
    if policy in ("mix", "mix_chord"):
        expert = torch.cat([batch.expert for batch in step[0]])
        given["policy_loss_fn"] |= {
            "use_dynamic_bsz": True,
            "ppo_mini_batch_size": len(expert),
            "train_batch_size_usual": max(int((expert == 0).sum()), 1),
            "train_batch_size_expert": max(int((expert != 0).sum()), 1),
        }
    return section_of(names, given, settings)


def model_inputs(batch: Batch, inputs: Inputs) -> dict[str, Tensor]:
    rows, width = batch.mask.shape
    data = {
        name: getattr(batch, field) if field else torch.zeros(rows, width)
        for name, field in inputs.items()
    }
    if "expert_mask" in data:
        data["expert_mask"] = data["expert_mask"].bool()
    # A prompt of one token, and a response that is all attended to: masked slots are holes in it.
    return data | {
        "prompts": torch.zeros(rows, 1, dtype=torch.long),
        "responses": torch.zeros(rows, width, dtype=torch.long),
        "attention_mask": torch.ones(rows, 1 + width, dtype=torch.long),
        "response_mask": batch.mask,
        "step": torch.full((rows,), TRAINING_STEP),
    }


def with_metrics(losses: list[Tensor], metrics: Mapping[str, Any]) -> Outputs:
    logged = {name: value for name, value in metrics.items() if not name.endswith("loss")}
    return {"loss": sum(losses), **logged}


def engine_step(
    step: Step,
    settings: Settings,
    *,
    under_test: list[str],
    policy: str,
    inputs: Inputs,
    complete: Complete,
) -> Outputs:
    from tensordict import TensorDict
    from trinity.trainer.verl.losses import build_trinity_loss

    loss_function = build_trinity_loss(
        complete(algorithm_section(step, settings, under_test, policy))
    )
    losses = []
    for batch in step[0]:
        data = model_inputs(batch, inputs)
        # The model predicts from every position of prompt and response; the last is unused.
        model_output = {
            name: torch.nn.functional.pad(data.pop(name), (0, 1)).flatten()
            for name in ("log_probs", "entropy")
            if name in data
        }
        loss, metrics = loss_function(model_output, TensorDict(data, len(batch.mask)))
        losses.append(loss)
    # verl's engine calls backward on each of them as it is.
    return with_metrics(losses, metrics)


def actor_step(
    step: Step,
    settings: Settings,
    *,
    under_test: list[str],
    policy: str,
    inputs: Inputs,
    complete: Complete,
    by_name: bool = False,
) -> Outputs:
    from trinity.common.config import TrainerConfig
    from trinity.trainer.verl.dp_actor import DataParallelPPOActor
    from verl import DataProto

    losses: list[Tensor] = []

    class Recorded(Tensor):
        """Results keep this class, so the scaled loss is caught where backward is called."""

        def backward(self, *_: Any, **__: Any) -> None:
            losses.append(self.as_subclass(Tensor))

    def forward(micro_batch: Mapping[str, Tensor], **_: Any) -> Any:
        rows = micro_batch["input_ids"]
        logp = data["log_probs"][rows].as_subclass(Recorded)
        entropy = data["entropy"][rows] if "entropy" in data else None
        return {"log_probs": logp, "entropys": entropy} if by_name else (entropy, logp)

    actor = DataParallelPPOActor.__new__(DataParallelPPOActor)
    actor.set_algorithm(complete(algorithm_section(step, settings, under_test, policy)))
    actor.config = SimpleNamespace(
        ppo_mini_batch_size=sum(len(batch.mask) for batch in step[0]),
        ppo_epochs=1,
        use_dynamic_bsz=True,
        ppo_max_token_len_per_gpu=10**9,
        fix_actor_microbatch_loss_scale=TrainerConfig().fix_actor_microbatch_loss_scale,
        policy_loss={},
    )
    actor.actor_module = actor.actor_optimizer = torch.nn.Module()
    actor.ulysses_sequence_parallel_size, actor.use_prefix_grouper, actor.scaler = 1, False, None
    actor._forward_micro_batch, actor._optimizer_step = forward, lambda: torch.zeros(())
    # Its decorator only logs GPU memory, which needs a GPU.
    wrapped = inspect.getclosurevars(DataParallelPPOActor.update_policy).nonlocals
    for batch in step[0]:
        data = model_inputs(batch, inputs)
        data["input_ids"] = data["position_ids"] = torch.arange(len(batch.mask))
        experiences = DataProto.from_dict(data, meta_info={"temperature": 1.0})
        metrics = wrapped["decorated_function"](actor, experiences)
    return with_metrics(losses, {name: values[0] for name, values in metrics.items()})


def bare_loss(name: str, arguments: Settings, batch: Batch, settings: Settings) -> Outputs:
    from trinity.algorithm import POLICY_LOSS_FN

    loss, _ = POLICY_LOSS_FN.get(name)(**arguments, loss_agg_mode=settings["loss_agg_mode"])(
        logprob=batch.logp,
        old_logprob=batch.old_logp,
        advantages=batch.advantages,
        action_mask=batch.mask,
    )
    return {"loss": loss}
