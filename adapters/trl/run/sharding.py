"""How a run is spread over its GPUs, by its launcher's options and files."""

import json
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from rlparity.adapters.trl.run.parsing import Parsed
from rlparity.adapters.trl.step.launching import OF_FSDP1
from rlparity.configs import Launch, as_the_framework

USUAL_COUNTS = [8, 7, 6, 5, 4, 3, 2, 1, 16, 32, 64]


@dataclass(frozen=True)
class Sharding:
    processes: list[int]
    """The usual counts, if the launch does not say."""
    name: str | None
    """Of the accelerate config that TRL ships for it."""
    unread: list[str]
    of_fsdp1: dict[str, bool]
    """Where the run differs from that config."""


def sharding_of(launch: Launch, parsed: Parsed) -> Sharding:
    import yaml

    options: dict[str, Any] = launch.options | parsed.unknown
    unread: list[str] = []

    def table(name: Any) -> dict[str, Any]:
        if not isinstance(name, str):
            return name or {}
        shipped = Path(str(files("trl") / "accelerate_configs" / f"{name}.yaml"))
        file = next(filter(Path.is_file, [Path(name), shipped]), None)
        unread.extend([name] * (file is None))
        text = file.read_text(encoding="utf-8-sig") if file else "{}"
        with as_the_framework():
            return dict(json.loads(text) if name.endswith(".json") else yaml.safe_load(text))

    config = table(options.get("config_file") or options.get("accelerate_config"))
    kind = config.get("distributed_type")
    zero, fsdp = config.get("deepspeed_config") or {}, config.get("fsdp_config") or {}
    own_file = options.get("deepspeed_config_file") or zero.get("deepspeed_config_file")
    in_json = table(parsed.written.get("deepspeed") or own_file).get("zero_optimization", {})
    stage = in_json.get("stage") or options.get("zero_stage") or zero.get("zero_stage")
    name, of_fsdp1, own = None, {}, {}
    if in_json or kind == "DEEPSPEED" or "use_deepspeed" in options:
        name = f"zero{stage}" if str(stage) in ("1", "2", "3") else None
    elif kind == "FSDP" or "use_fsdp" in options or parsed.written.get("fsdp"):
        own = table(parsed.written.get("fsdp_config"))
        version = (fsdp | own | options).get("fsdp_version") or own.get("version", 1)
        name = f"fsdp{version}"
    if name == "fsdp1":
        written = options | {f"fsdp_{k.removeprefix('fsdp_')}": x for k, x in own.items()} | fsdp
        ours = {k: str(written.get(k, x)).lower() == "true" for k, x in OF_FSDP1.items()}
        theirs = table("fsdp1")["fsdp_config"]
        of_fsdp1 = {k: x for k, x in ours.items() if x != theirs.get(k)}
    return Sharding(_processes(launch, options, config), name, unread, of_fsdp1)


def _processes(launch: Launch, options: dict[str, Any], config: dict[str, Any]) -> list[int]:
    if launch.entry not in (None, "trl") and "launcher" not in options:
        return [1]
    each = str(options.get("nproc_per_node") or options.get("num_gpus"))
    nodes = str(options.get("nnodes") or options.get("num_nodes") or 1)
    count = str(options.get("num_processes") or config.get("num_processes"))
    if each.isdecimal() and nodes.isdecimal():
        return [int(each) * int(nodes)]
    return [int(count)] if count.isdecimal() else USUAL_COUNTS
