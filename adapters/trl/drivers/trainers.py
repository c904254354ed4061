"""Real TRL trainers on a tiny random model. Nothing is downloaded, and the model never runs."""

import copy
import json
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from contextlib import nullcontext
from functools import cache, lru_cache
from typing import Any

import torch

from rlparity.adapters.trl.drivers.configs import numbers_in

PAD, EOS, WORD = 0, 1, 2


@cache
def tokenizer() -> Any:
    import tokenizers
    import transformers

    words = tokenizers.models.WordLevel({"<pad>": PAD, "<eos>": EOS, "a": WORD}, "a")
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), pad_token="<pad>", eos_token="<eos>"
    )


def tiny_model(folder: str) -> Any:
    import transformers

    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(
        vocab_size=3, num_attention_heads=1, pad_token_id=PAD, eos_token_id=EOS, **sizes
    )
    model = transformers.LlamaForCausalLM(config)
    # A trainer loads its reference model from where the policy was saved.
    model.save_pretrained(folder)
    model.config._name_or_path = folder
    return model


def first_reward(rewards: list[list[float]], **_: Any) -> list[float]:
    return [each[0] for each in rewards]


def second_reward(rewards: list[list[float]], **_: Any) -> list[float]:
    return [each[1] for each in rewards]


@lru_cache(maxsize=256)
def built(algorithm: str, settings: str, reward_count: int) -> Any:
    import accelerate
    import datasets
    import trl

    # A config would reset accelerate's global state, and a refused setting would leave it unset.
    accelerate.PartialState(cpu=True)
    data = {"prompt": ["a"], "chosen": ["a"], "rejected": ["a"]}
    rewards = {"reward_funcs": [first_reward, second_reward][:reward_count]} if reward_count else {}
    with tempfile.TemporaryDirectory() as folder:
        config = getattr(trl, f"{algorithm}Config")(
            output_dir=folder,
            use_cpu=True,
            bf16=False,
            gradient_checkpointing=False,
            report_to="none",
            accelerator_config={"use_configured_state": True},
            **json.loads(settings),
        )
        return getattr(trl, f"{algorithm}Trainer")(
            model=tiny_model(folder),
            args=config,
            processing_class=tokenizer(),
            train_dataset=datasets.Dataset.from_dict(data),
            **rewards,
        )


@cache
def _on(device: torch.device, kind: Any) -> type:
    return type(kind.__name__, (kind,), {"device": device})


def fresh_trainer(algorithm: str, settings: Mapping[str, Any], reward_count: int = 1) -> Any:
    """A copy with no history, whose backward pass only collects the losses in `losses`."""
    config = dict(settings)
    for name in filter(config.get, ("reward_weights", "reward_clip_range", "loss_weights")):
        config[name] = numbers_in(config[name])
    with (
        torch.device("cpu")
        if (device := torch.get_default_device()).type != "cpu"
        else nullcontext()
    ):
        trainer = copy.copy(built(algorithm, json.dumps(config, sort_keys=True), reward_count))
    for name in ("args", "state", "accelerator"):
        setattr(trainer, name, copy.copy(getattr(trainer, name)))
    # Its model never runs, so only what it makes of a batch need be on the batch's device.
    for each in (trainer.args, trainer.accelerator) if device.type != "cpu" else ():
        each.__class__ = _on(device, each.__class__)
    trainer._metrics = {"train": defaultdict(list), "eval": defaultdict(list)}
    trainer.losses = []
    trainer.accelerator.backward = trainer.losses.append
    return trainer


def filled_in_cispo_cap() -> float | None:
    """The default `epsilon_high` of CISPO, which the config fills in after its fields are set."""
    cap: float | None = fresh_trainer("GRPO", {"loss_type": "cispo"}).args.epsilon_high
    return cap


def logged_by(trainer: Any) -> dict[str, Any]:
    """The first value of each metric, but for clocks and for counts since the trainer was made."""
    logged = trainer._metrics["train"].items()
    return {k: x[0] for k, x in logged if x and "time" not in k and k != "num_tokens"}
