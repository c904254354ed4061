"""The variables that `accelerate launch` gives a rank, for a config that TRL ships."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from unittest import mock

STAND_IN = "`accelerate launch`: it reads its config, and starts no process"
OF_FSDP1 = {"fsdp_forward_prefetch": False, "fsdp_use_orig_params": True}
"""With accelerate's defaults. A run's own take the place of those in TRL's config."""


@contextmanager
def launched_with(
    config: str | None, accumulation: int, own: Mapping[str, bool | None]
) -> Iterator[None]:
    """A trainer leaves variables and ZeRO-3's config behind, and the next must not meet them."""
    from transformers.integrations.deepspeed import unset_hf_deepspeed_config

    changed = {name.upper(): str(on).lower() for name, on in own.items() if on is not None}
    with mock.patch.dict(os.environ, _variables(config, accumulation) | changed if config else {}):
        try:
            yield
        finally:
            unset_hf_deepspeed_config()


@cache
def _variables(config: str, accumulation: int) -> dict[str, str]:
    from accelerate.commands import launch
    from accelerate.utils import launch as preparing

    found: dict[str, str] = {}
    file = files("trl") / "accelerate_configs" / f"{config}.yaml"
    words = ["--config_file", str(file), "--mixed_precision", "no"]
    # DeepSpeed refuses a trainer that accumulates otherwise than the launcher says.
    words += ["--gradient_accumulation_steps", str(accumulation), "train.py"]
    with (
        mock.patch.object(preparing, "is_port_in_use", return_value=False),  # It would connect.
        mock.patch.multiple(
            launch,
            multi_gpu_launcher=lambda args: found.update(preparing.prepare_multi_gpu_env(args)),
            deepspeed_launcher=lambda args: found.update(
                preparing.prepare_deepspeed_cmd_env(args)[1]
            ),
        ),
    ):
        launch.launch_command(launch.launch_command_parser().parse_args(words))
    return found
