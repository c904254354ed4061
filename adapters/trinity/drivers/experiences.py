"""Advantage functions, fed with Experiences as the explorer makes them.

`inputs` maps Trinity's names to fields of the batch.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rlparity.api import Outputs, Settings
from rlparity.families import Batch


def response_lengths(mask: Tensor) -> Tensor:
    """A response ends with its last valid token; masked slots before that are tool output."""
    return (mask * torch.arange(1, mask.shape[1] + 1)).amax(1).clamp(min=1)


def make_experiences(batch: Batch, inputs: Mapping[str, str]) -> list[Any]:
    from trinity.common.experience import EID, Experience

    given = {name: getattr(batch, field).detach() for name, field in inputs.items()}
    given.setdefault("logprobs", torch.zeros(batch.mask.shape))
    if "token_level_reward" in given:
        given["token_level_reward"] = given["token_level_reward"].masked_fill(~batch.mask, 0)
    experiences = []
    for row, length in enumerate(response_lengths(batch.mask).tolist()):
        own = {k: x[row, :length] if x.dim() == 2 else x[row].item() for k, x in given.items()}
        experiences.append(
            Experience(
                eid=EID(task=own.pop("task", 0), run=own.pop("run", row), step=own.pop("step", 0)),
                info={"row": row, "step_reward": own.get("reward")}
                | {"env_state_hash": own.pop("env_state_hash", None)},
                tokens=torch.zeros(1 + length, dtype=torch.long),
                action_mask=batch.mask[row, :length],
                **own,
            )
        )
    return experiences


def in_pipeline(
    batch: Batch, settings: Settings, *, name: str, inputs: Mapping[str, str], **fixed: Any
) -> Outputs:
    from trinity.algorithm import ADVANTAGE_FN

    function = ADVANTAGE_FN.get(name)
    # A workflow returns the steps of a run in order.
    experiences = sorted(make_experiences(batch, inputs), key=lambda each: each.eid.step)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        kept, logged = function(**function.default_args() | fixed | dict(settings)).process(
            experiences
        )
    # A skipped row keeps 0, and a duplicated one shows its last copy.
    advantages = torch.zeros(batch.mask.shape, dtype=torch.float64)
    for each in kept:
        advantages[each.info["row"], : len(each.advantages)] = each.advantages
    return {"advantages": advantages, **logged}


def trainer_batch(
    batch: Batch, inputs: Mapping[str, str], computed: Mapping[str, str], spare_arguments: int
) -> Any:
    """Trinity's own padded batch, with the fields that its trainer computes from models."""
    from trinity.trainer.verl.utils import to_data_proto

    data = to_data_proto(make_experiences(batch, inputs), 0, *[None] * spare_arguments)
    padding = data.batch["attention_mask"][:, 1:] == 0
    for name, field in computed.items():
        x = getattr(batch, field).detach()
        data.batch[name] = x[:, : padding.shape[1]].masked_fill(padding, 0) if x.dim() == 2 else x
    return data


def at_full_width(x: Tensor, batch: Batch) -> Tensor:
    return torch.nn.functional.pad(x, (0, batch.mask.shape[1] - x.shape[1]))


def in_trainer(
    batch: Batch,
    settings: Settings,
    *,
    name: str,
    inputs: Mapping[str, str],
    computed: Mapping[str, str],
    outputs: list[str],
    spare_arguments: int,
) -> Outputs:
    from trinity.algorithm import ADVANTAGE_FN, KL_FN

    function = ADVANTAGE_FN.get(name)
    data = trainer_batch(batch, inputs, computed, spare_arguments)
    data, _ = KL_FN.get("none")().apply_kl_penalty_to_reward(data)
    data, logged = function(**function.default_args() | dict(settings))(data)
    # A function may take tokens out of the mask: they then train as if their advantage were 0.
    dropped = ~data.batch["response_mask"].bool()
    found = {key: at_full_width(data.batch[key].masked_fill(dropped, 0), batch) for key in outputs}
    return {**found, **logged}


def penalised_rewards(batch: Batch, settings: Settings, *, spare_arguments: int) -> Outputs:
    from trinity.algorithm import KL_FN

    computed = {"old_log_probs": "old_logp", "ref_log_prob": "ref_logp"}
    data = trainer_batch(batch, {"token_level_reward": "token_rewards"}, computed, spare_arguments)
    function = KL_FN.get(settings["kl_penalty_fn"])(
        kl_coef=settings["kl_coef"], adaptive=settings["adaptive"], target_kl=0.1, horizon=10000
    )
    data, logged = function.apply_kl_penalty_to_reward(data)
    return {"rewards": at_full_width(data.batch["token_level_rewards"], batch), **logged}
