"""The settings that bear on the updates of TRL's trainers."""

import re
from collections.abc import Iterator, Mapping

from rlparity.adapters.trl.drivers.configs import class_of
from rlparity.api import Offered, Target

# Whatever else a config adds to those of `transformers` is listed, so a new field shows by itself.
BESIDE_THE_LOSS = re.compile(
    r"_\w+|\w*model_(init_kwargs|name_or_path|revision|server_url)|(chat_template|dataset)_\w+"
    r"|vllm_(?!importance)\w+|(log|num_completions)_\w+|\w*generation_(kwargs|batch_size)"
    r"|top_[kp]|min_p|repetition_penalty|cache_implementation|use_transformers_\w+|transformers_\w+"
    r"|ds3_gather_for_generation|shuffle_dataset|disable_dropout|trust_remote_code|(eos|pad)_token"
    r"|num_generations(_eval)?|\w*eval\w*|activation_offloading|precompute_ref_batch_size"
)


def offered(targets: Mapping[str, Target]) -> Iterator[Offered]:
    from transformers import TrainingArguments

    def trainer_of(id: str) -> str:
        covered = (each for each in targets[id].covers if each.endswith("Trainer"))
        return next(covered, "GRPOTrainer").removesuffix("Trainer")

    for trainer in dict.fromkeys(map(trainer_of, targets)):
        own = [id for id in targets if trainer_of(id) == trainer]
        config = class_of(trainer, "Config")
        # What it inherits from another of TRL's configs is listed there.
        inherited = {*TrainingArguments.__dataclass_fields__, *config.__base__.__dataclass_fields__}
        for name in config.__dataclass_fields__:
            if name not in inherited and not BESIDE_THE_LOSS.fullmatch(name):
                yield Offered(f"{trainer}Config.{name}", name, own)
