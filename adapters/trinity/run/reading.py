"""A Trinity YAML through its own schema and validator, and the targets that it reaches."""

import inspect
import json
import os
import re
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from rlparity.adapters.hardware.verl_sizes import SEQUENCE_PARALLEL
from rlparity.adapters.hardware.verl_workers import LORA
from rlparity.adapters.trinity.claims.policy import LOSSES
from rlparity.adapters.trinity.drivers import registries
from rlparity.adapters.trinity.drivers.algorithm import KINDS
from rlparity.adapters.trinity.eras import Era
from rlparity.adapters.trinity.step.config import TASK_TEMPERATURE, has_experts
from rlparity.configs import (
    Launch,
    Refused,
    Resolved,
    RunReader,
    RunShape,
    Setting,
    TargetUse,
    as_the_framework,
    clean_copy,
    differing,
    flattened,
)

OF_THE_LOSS = r"algorithm\.(algorithm_type|loss_agg_mode|rollout_correction.*|\w+_fn(_args.*)?)"
OF_THE_LAYOUT = (
    r"algorithm\.(repeat_times|bypass_old_logprobs)|model\.(temperature|lora_configs)"
    r"|trainer\.(trainer_(type|strategy)|(.*\.)?(use_dynamic_bsz|use_remove_padding|balance_batch"
    rf"|fix_actor_microbatch_loss_scale|{SEQUENCE_PARALLEL}"
    r"|use_fused_kernels|enable_gradient_checkpointing|cliprange_value))"
)
CHOOSING = rf".*(_fn|\.(algorithm_type|repeat_times|trainer_(type|strategy)|{SEQUENCE_PARALLEL}))"
OF_THE_KIND = {"policy": "policy_loss_fn", "kl": "kl_loss_fn", "entropy": "entropy_loss_fn"}
OF_THE_KIND |= {"advantage": "advantage_fn", "kl_penalty": "kl_penalty_fn"}
IN_VERL = ("model", "actor_rollout_ref.model", "critic", "trainer")
TASKSET = "buffer.explorer_input.taskset"


def reader(era: Era) -> RunReader:
    return RunReader(
        read=partial(read, era),
        keys_of=keys_of,
        spell=lambda key, value: [
            f"{key}={json.dumps(value) if value in (None, True, False) else value}"
        ],
        of_the_loss=OF_THE_LOSS,
        of_the_layout=OF_THE_LAYOUT,
        on_the_command_line=False,
    )


def keys_of(target: str, name: str) -> list[str]:
    kind = target.split("/")[1]
    if kind != "step":
        return [f"algorithm.{name}", f"algorithm.{OF_THE_KIND[kind]}_args.{name}"]
    if name == TASK_TEMPERATURE:
        return [f"{TASKSET}.{name}"]
    in_verl = [f"trainer.trainer_config.{each}" for each in IN_VERL]
    return [f"{each}.{name}" for each in ("algorithm", "trainer", "model", *in_verl)]


def _written(launch: Launch) -> Any:
    """The file as it stands, with any key=value laid over it."""
    from omegaconf import DictConfig, OmegaConf

    words = [part for each in launch.arguments for part in re.split(r"(?<=^--config)=", each)]
    flags = dict(pairwise(words))
    file = launch.config or flags.get("--config") or flags.get("-c")
    if launch.entry and not file:
        raise Refused("Missing option '--config'")
    written = OmegaConf.load(clean_copy(file, Path(file).name)) if file else OmegaConf.create()
    if not isinstance(written, DictConfig):
        raise Refused(f"{file}: expected a YAML mapping of keys to values")
    overrides = [each for each in (*launch.overrides, *words) if re.match(r"\+*[\w.]+=", each)]
    written.merge_with_dotlist([each.lstrip("+") for each in overrides])
    return written


def _loaded(launch: Launch) -> tuple[Any, dict[str, Setting]]:
    from omegaconf import OmegaConf
    from trinity.common.config import load_config

    os.environ.update(launch.variables)
    with as_the_framework():
        written = _written(launch)
        given = flattened(OmegaConf.to_container(written))  # type: ignore[arg-type]
        for key, value in given.items():
            for name in re.findall(r"\$\{oc\.env:(\w+)\}", str(value)):
                if name not in os.environ and re.fullmatch(f"{OF_THE_LOSS}|{OF_THE_LAYOUT}", key):
                    raise Refused(f"{key} bears on the update, and ${name} is not set")
                os.environ.setdefault(name, "1")
        OmegaConf.save(written, file := clean_copy(os.devnull, "config.yaml"))
        return load_config(str(file)), given


def _values(config: Any) -> dict[str, Setting]:
    return flattened(asdict(config), partial(json.dumps, default=str))


def read(era: Era, launch: Launch) -> Resolved:
    config, given = _loaded(launch)
    stages = list(config) if getattr(config, "stages", None) else [config]
    stages = [each for each in stages if each.mode in ("both", "train", "colocate")]
    if not stages:
        raise Refused(f"its mode is {config.mode}, in which nothing is trained")
    config, written = stages[-1], _values(stages[-1])
    with as_the_framework():
        era.validate(config)
        for key in KINDS:
            _function(config.algorithm, key)(**getattr(config.algorithm, f"{key}_args"))
    run = _Run(config, written)
    remarks = [f"its first {len(stages) - 1} stages: only the last was checked"] * bool(stages[1:])
    if not run.on_a_cpu:
        trainer = config.trainer
        remarks.append(
            f"{trainer.trainer_type} with {trainer.trainer_strategy}: FSDP ran in its place"
        )
    return Resolved(
        values=run.values,
        given=given,
        changed=differing(written, _values(type(config)())),
        uses=[*run.steps(), *run.functions()],
        shape=RunShape(group=run.group, response=config.model.max_response_tokens),
        understood=run.in_words(),
        accounted=[*(key for key in run.values if re.fullmatch(CHOOSING, key)), *run.in_the_step],
        not_checked=remarks,
    )


def _function(algorithm: Any, key: str) -> Any:
    return registries.entry(KINDS[key], getattr(algorithm, key))


class _Run:
    def __init__(self, config: Any, written: dict[str, Setting]) -> None:
        """`written` is from before the validator."""
        self.config, self.algorithm, self.written = config, config.algorithm, written
        self.kind = registries.entry("algorithm", self.algorithm.algorithm_type)
        self.explores = self.kind.schema == "experience"
        self.group = self.algorithm.repeat_times if self.explores else None
        trainer = config.trainer
        self.on_a_cpu = trainer.trainer_type == "verl" and "fsdp" in trainer.trainer_strategy
        self.values = _values(config)
        for key in KINDS:
            self.values |= {f"algorithm.{key}_args.{k}": v for k, v in self._arguments(key).items()}
        self.in_the_step: list[str] = []
        # Arguments without a mode keep the function's own, and no other was asked for.
        self.own_mode = self._arguments("policy_loss_fn").get("loss_agg_mode")
        if written["algorithm.loss_agg_mode"] or self.own_mode == self.algorithm.loss_agg_mode:
            self.own_mode = None

    def _arguments(self, key: str) -> dict[str, Setting]:
        """Those given replace all of `default_args`. The rest have the signature's defaults."""
        parameters = inspect.signature(_function(self.algorithm, key).__init__).parameters.values()
        declared = {
            each.name: each.default for each in parameters if each.default is not each.empty
        }
        return flattened(declared | getattr(self.algorithm, f"{key}_args"), str)

    def _for_the_step(self, key: str) -> str | None:
        """As the user wrote them, without any that the claims do not know."""
        prefix, function = f"algorithm.{key}_args.", _function(self.algorithm, key)
        written = {
            k.removeprefix(prefix): v for k, v in self.written.items() if k.startswith(prefix)
        }
        loss = LOSSES.get(getattr(self.algorithm, key)) if key == "policy_loss_fn" else None
        known = {name for name, x in function.default_args().items() if isinstance(x, float)}
        known |= {*(loss.values if loss else ()), "loss_agg_mode"}
        kept = {name: value for name, value in written.items() if name in known}
        self.in_the_step += [prefix + name for name in kept]
        return json.dumps(kept) if kept else None

    def steps(self) -> Iterator[TargetUse]:
        name, trainer = self.algorithm.algorithm_type, self.config.trainer
        mixed = has_experts({"algorithm_type": name})
        instead: dict[str, Setting] = {
            SEQUENCE_PARALLEL: min(getattr(trainer, SEQUENCE_PARALLEL), 2)
        }
        keys: dict[str, str | None] = {} if self.on_a_cpu else {"trainer_strategy": None}
        if mixed or not self.explores:
            keys |= {each: f"algorithm.policy_loss_fn_args.{each}" for each in ("mu", "beta")}
            keys |= {"kl_coef": "algorithm.kl_loss_fn_args.kl_coef"}
            keys |= {"entropy_coef": "algorithm.entropy_loss_fn_args.entropy_coef"}
            yield TargetUse(f"trinity/step/{'mix' if mixed else name}", instead, keys)
            return
        instead |= {key: self.written[f"algorithm.{key}"] for key in KINDS}
        instead |= {f"{key}_args": self._for_the_step(key) for key in KINDS}
        instead |= {"loss_agg_mode": None} if self.own_mode else {}
        if adapters := self.config.model.lora_configs:
            instead[LORA], keys[LORA] = adapters[0].lora_rank, "model.lora_configs"
        yield TargetUse("trinity/step", instead, keys)
        if self.kind.use_critic:
            yield TargetUse("trinity/step/critic", instead, keys)

    def functions(self) -> Iterator[TargetUse]:
        for kind, key in OF_THE_KIND.items():
            name = getattr(self.algorithm, key)
            is_off = name == "none" or self._arguments(key).get("entropy_coef") == 0
            if is_off or (kind in ("advantage", "kl_penalty") and not self.explores):
                continue
            # A mix is told the run's batch sizes, which are not those of a case.
            sizes = [
                each for each in self._arguments(key) if re.search("batch_size|ngpus|bsz", each)
            ]
            target = (
                "trinity/kl_penalty" if kind == "kl_penalty" else f"trinity/{kind}/{name.lower()}"
            )
            mode = {"loss_agg_mode": self.own_mode} if self.own_mode and kind == "policy" else {}
            yield TargetUse(target, mode, dict.fromkeys(sizes))

    def in_words(self) -> dict[str, str]:
        algorithm, trainer = self.algorithm, self.config.trainer
        estimator = algorithm.advantage_fn if self.explores else "none"
        terms = [
            f"{self._arguments(key).get('kl_coef')} · {getattr(algorithm, key)} in the {place}"
            for key, place in (("kl_loss_fn", "loss"), ("kl_penalty_fn", "reward"))
            if getattr(algorithm, key) != "none"
        ]
        sizes = (
            "dynamic micro-batches" if trainer.use_dynamic_bsz else "micro-batches of fixed size"
        )
        return {
            "estimator": f"{estimator}, in {algorithm.algorithm_type}",
            "aggregation": str(self.own_mode or algorithm.loss_agg_mode),
            "KL term": ", and ".join(terms) or "none",
            "splitting": f"{trainer.trainer_strategy}, {sizes}",
        }
