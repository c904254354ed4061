"""The trainer's config for a job, through the release's own validator."""

import json
import math
import shutil
import tempfile
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_args

import torch.distributed as dist

from rlparity.adapters.data_rows import OVERLONG, longest
from rlparity.adapters.prime_rl.step.eras import Era
from rlparity.adapters.prime_rl.step.orchestrating import own_settings
from rlparity.api import Job, Settings


def loss_configs(era: Era) -> dict[str, Any]:
    """By `loss.type`, without the user's own loss."""
    members = get_args(resolve_name(era.trainer_configs).model_fields["loss"].annotation)
    found = {getattr(each.model_fields.get("type"), "default", "default"): each for each in members}
    return {name: each for name, each in found.items() if "import_path" not in each.model_fields}


def trainer_config(era: Era, job: Job, settings: Settings, folder: Path) -> Any:
    loss = loss_configs(era)[settings["loss.type"]]
    return resolve_name(era.trainer_configs)(
        model=model_config(era, job, settings) | {"seq_len": _token_budget(job, settings)},
        loss=loss(**own_settings(loss, settings)),
        rollout_transport={"type": "filesystem"},
        output_dir=folder,
    )


def model_config(era: Era, job: Job, settings: Settings) -> dict[str, Any]:
    # The ranks share one folder, since the first may convert the checkpoint there for all.
    names = [str(_as_llama(job.model_folder) if is_custom(settings) else job.model_folder)]
    dist.broadcast_object_list(names)
    mode = settings["ac.mode"]
    return {
        "name": names[0],
        "impl": settings["impl"],
        "ac": mode and ({} if mode == "full" else {"mode": mode}),
        "ac_offloading": None,
        "compile": None,
        **{name: settings[name] for name in (era.head, "reshard_after_forward", "dp_replicate")},
        **({"cp": settings["cp"], "cp_style": "ulysses"} if settings.get("cp", 1) > 1 else {}),
    }


def is_custom(settings: Settings) -> bool:
    return bool(settings["impl"] == "custom")


def _token_budget(job: Job, settings: Settings) -> int:
    """`job.micro_batch` rows of average length. The packer cuts a row that is longer."""
    if settings[OVERLONG]:
        return longest(job)
    lengths = [len(rollout.prompt) + len(rollout.response) for rollout in job.rollouts]
    return max(math.ceil(sum(lengths) * job.micro_batch / len(lengths)), *lengths)


@cache
def _as_llama(qwen: Path) -> Path:
    """prime-rl has no Qwen2 of its own. Its Llama, with a bias on q, k and v, is the same model."""
    folder = Path(shutil.copytree(qwen, tempfile.mkdtemp(prefix="llama-"), dirs_exist_ok=True))
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "attention_bias": True}
    (folder / "config.json").write_text(json.dumps(config))
    return folder
