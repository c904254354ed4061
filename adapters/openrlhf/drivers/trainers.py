"""Feeding batches to OpenRLHF's own trainers. `flat` is true where its flags have no sections."""

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.nn.functional import pad
from torch.utils.data import DataLoader

from rlparity.adapters.openrlhf.drivers.loading import arguments, load
from rlparity.api import Outputs, Settings, Step
from rlparity.families import Batch

SCHEDULER = SimpleNamespace(get_last_lr=lambda: [0.0])


class OneDevice:
    """Stands in for the DeepSpeed strategy: keeps the losses, scaled as its engine scales them."""

    ring_attn_group = None

    def __init__(self, args: Any, micro_batches: int) -> None:
        self.args, self.accumulated_gradient = args, micro_batches
        self.loss: Any = 0.0

    def backward(self, loss: torch.Tensor, *_: Any) -> None:
        self.loss = self.loss + loss / self.accumulated_gradient

    def optimizer_step(self, *_: Any, **__: Any) -> None: ...

    def get_grad_norm(self, model: Any) -> float:
        return 0.0

    def all_reduce(self, data: Any) -> Any:
        return data

    def is_rank_0(self) -> bool:
        return False


class GivenOutputs(torch.nn.Module):
    """Stands in for a model. Every token id is the number of its micro-batch."""

    def __init__(self, outputs: Sequence[Any]) -> None:
        super().__init__()
        self.outputs, self.model = outputs, SimpleNamespace(global_steps=1)
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def forward(self, ids: torch.Tensor, *_: Any, **__: Any) -> Any:
        return self.outputs[int(ids[0, 0])]


def _first_device() -> int:
    return 0


def _no_wait() -> None: ...


def without_cuda(module: Any, build: Callable[[], Any]) -> Any:
    with (
        mock.patch("torch.cuda.current_device", _first_device),
        mock.patch.object(module, "torch_dist_barrier_and_cuda_sync", _no_wait, create=True),
    ):
        return build()


def experiences(
    batches: Sequence[Batch], strategy: OneDevice, windowed: bool, **fields: Any
) -> Any:
    """Each micro-batch as an Experience, with the step's token counts where the loop gives them."""
    items = [
        load("trainer.ppo_utils.experience").Experience(
            sequences=torch.tensor([[index]]),
            action_mask=batch.mask.long(),
            **{name: read(batch) for name, read in fields.items()},
        )
        for index, batch in enumerate(batches)
    ]
    if not windowed:
        return [(item,) for item in items]
    paired = load("utils.loss_utils").iter_grad_accum_global_norm
    return list(paired(items, strategy, len(items), lambda item: item.action_mask))


def actor_step(
    step: Step,
    settings: Settings,
    *,
    fixed: Mapping[str, Any],
    reads: Sequence[str],
    flat: bool,
    windowed: bool,
) -> Outputs:
    """`reads` names the inputs that the settings use. Without advantages the policy term is 0."""
    settings, batches, module = {**settings, **fixed}, step[0], load("trainer.ray.ppo_actor")
    strategy = OneDevice(arguments("train_ppo_ray", settings, flat), len(batches))
    entropies = [batch.entropy if "entropy" in reads else None for batch in batches]
    actor = GivenOutputs(
        [
            (batch.logp, SimpleNamespace(entropy=e))
            for batch, e in zip(batches, entropies, strict=True)
        ]
    )
    trainer = without_cuda(
        module, lambda: module.ActorPPOTrainer(strategy, actor, None, None, SCHEDULER)
    )
    for experience, *counts in experiences(
        batches,
        strategy,
        windowed,
        action_log_probs=lambda b: b.old_logp if "old_logp" in reads else b.logp.detach(),
        advantages=lambda b: b.advantages if "advantages" in reads else torch.zeros(b.mask.shape),
        base_action_log_probs=lambda b: b.ref_logp if "ref_logp" in reads else None,
        rollout_log_probs=lambda b: b.rollout_logp if "rollout_logp" in reads else None,
    ):
        kl_coef = settings.get("algo.kl.init_coef", 0.0)
        status = trainer.training_step(experience, kl_coef, 0, *counts)
    return {"loss": strategy.loss, **status.get("metrics", status)}


def in_one_micro_batch(batch: Batch, settings: Settings, **how: Any) -> Outputs:
    return {"loss": actor_step([[batch]], settings, **how)["loss"]}


def critic_step(step: Step, settings: Settings, *, flat: bool, windowed: bool) -> Outputs:
    batches, module, clip = step[0], load("trainer.ray.ppo_critic"), settings["critic.value_clip"]
    strategy = OneDevice(arguments("train_ppo_ray", settings, flat), len(batches))
    critic = GivenOutputs([(batch.new_values, None) for batch in batches])
    trainer = without_cuda(
        module, lambda: module.CriticPPOTrainer(strategy, critic, None, SCHEDULER, value_clip=clip)
    )
    for experience, *counts in experiences(
        batches, strategy, windowed, values=lambda b: b.values, returns=lambda b: b.returns
    ):
        status = trainer.training_step(experience, 0, *counts)
    return {"loss": strategy.loss, **status.get("metrics", status)}


def sft_step(step: Step, settings: Settings, *, flat: bool) -> Outputs:
    batches = step[0]
    args = arguments("train_sft", {"train.batch_size": sum(len(b.mask) for b in batches)}, flat)
    # Its loss mask has a last column for the token that predicts nothing.
    masks = [pad(batch.mask.float(), (0, 1))[:, None] for batch in batches]
    data = [(torch.full_like(m, index), torch.ones_like(m), m) for index, m in enumerate(masks)]
    strategy, model = OneDevice(args, len(batches)), GivenOutputs([(b.logp, {}) for b in batches])
    loader = DataLoader(data, batch_size=None)  # type: ignore[arg-type, var-annotated]
    trainer = load("trainer.sft_trainer").SFTTrainer
    trainer(model, strategy, None, loader, None, SCHEDULER, max_epochs=1).fit(args, 0, 1)
    return {"loss": strategy.loss}


def dpo_step(step: Step, settings: Settings, *, fixed: Mapping[str, Any], flat: bool) -> Outputs:
    batches, data = step[0], []
    strategy = OneDevice(arguments("train_dpo", {**settings, **fixed}, flat), len(batches))
    for index, batch in enumerate(batches):
        mask = pad(batch.mask.long(), (1, 0), value=1)[:, None]  # after a prompt of one token
        ids = torch.full_like(mask[0::2], index)
        data.append((ids, mask[0::2], ids, mask[1::2], [1] * len(ids)))
    load("trainer.dpo_trainer").DPOTrainer(
        model=GivenOutputs([(torch.cat([b.logp[0::2], b.logp[1::2]]), {}) for b in batches]),
        ref_model=GivenOutputs(
            [(torch.cat([b.ref_logp[0::2], b.ref_logp[1::2]]), {}) for b in batches]
        ),
        strategy=strategy,
        tokenizer=SimpleNamespace(pad_token_id=0),
        optim=None,
        train_dataloader=DataLoader(data, batch_size=None),  # type: ignore[arg-type]
        eval_dataloader=None,
        scheduler=SCHEDULER,
        beta=settings["model.beta"],
        max_epochs=1,
    ).fit(strategy.args, 0, 1)
    return {"loss": strategy.loss}


def advantages(
    batch: Batch, settings: Settings, *, estimator: str, grouped: bool, flat: bool
) -> Outputs:
    """With no KL coefficient among the settings, the KL is a loss and stays out of the reward."""
    group_size = int((batch.group == batch.group[0]).sum()) if grouped else 1
    chosen = {"algo.advantage.estimator": estimator, "rollout.n_samples_per_prompt": group_size}
    strategy = OneDevice(arguments("train_ppo_ray", {**settings, **chosen}, flat), 1)
    kl_coef = settings.get("algo.kl.init_coef")
    experience = load("trainer.ppo_utils.experience").Experience(
        index=list(range(len(batch.mask))),
        action_mask=batch.mask.long(),
        # A penalty is added in place, to a tensor that the pipeline makes for it.
        rewards=batch.rewards.clone()
        if "reward.overlong_buffer_len" in settings
        else batch.rewards,
        response_length=batch.mask.sum(1),
        kl=torch.zeros(batch.mask.shape, dtype=batch.rewards.dtype)
        if kl_coef is None
        else batch.kl,
        values=batch.values if estimator == "gae" else None,
        info={"reward": batch.rewards},
    )
    maker = load("trainer.ppo_utils.experience_maker").RemoteExperienceMaker(
        None, None, None, None, SimpleNamespace(value=kl_coef or 0.0), strategy, None
    )
    maker.compute_advantages_and_returns([experience])
    returns = {"returns": experience.returns} if estimator == "gae" else {}
    return {"advantages": experience.advantages, **returns}
